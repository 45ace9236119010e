"""How kernels are compiled, cached, vectorised and spread over cores."""
