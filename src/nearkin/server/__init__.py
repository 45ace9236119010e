"""`nearkin serve`: a page and a JSON API for one model.

`api` has the routes, and `form` what the page is built from. Answers show training rows, so `guard` decides who gets
any. `hosting` binds the address and runs the server.
"""
