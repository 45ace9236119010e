import tracemalloc


def peak_bytes(call):
    """The most that a call allocates at once, and its result. NumPy reports its arrays to the tracer."""
    tracemalloc.start()
    try:
        result = call()
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()
