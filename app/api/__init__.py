"""The ASGI application: routes, request parsing, responses, authentication and admission."""
