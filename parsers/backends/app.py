"""Answers /<source>/<name>... with the values that Django or Flask finds there, in hex, one to a line."""
import base64
import json
import os
import sys
from wsgiref.simple_server import WSGIRequestHandler, make_server


def strings(value):
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [value] if isinstance(value, str) else []


def answer(path, body, form, query, cookies, login):
    """The arguments after the path are functions, since any may fail."""
    source, *names = path.strip("/").split("/")

    def in_json():
        value = json.loads(body())
        for name in names:
            value = value[name]
        return value

    # Neither framework nests: an application would ask for one of these.
    def in_fields(fields):
        return lambda: [fields().getlist(name) for name in (".".join(names), names[0] + "".join(f"[{n}]" for n in names[1:]))]

    seen = []
    for read in {
        "body": [in_json, in_fields(form), in_fields(query)],
        "query": [in_fields(query)],
        "cookie": [lambda: cookies().get(names[0])],
        "basic": [login],
    }[source]:
        try:
            seen += strings(read())
        except Exception:  # an application would see no account either
            pass
    return "".join(text.encode(errors="surrogatepass").hex() + "\n" for text in seen)


def flask_app():
    from flask import Flask, request

    app = Flask(__name__)
    app.before_request(lambda: answer(
        request.path, request.get_data, lambda: request.form, lambda: request.args, lambda: request.cookies,
        lambda: request.authorization.username + ":" + request.authorization.password))
    return app


def django_app():
    from django.conf import settings
    from django.core.handlers.wsgi import WSGIRequest

    settings.configure()

    def login(request):
        scheme, token = request.headers["Authorization"].split()
        return scheme.lower() == "basic" and base64.b64decode(token).decode()

    def app(environ, start_response):
        request = WSGIRequest(environ)
        start_response("200 OK", [])
        return [answer(request.path, lambda: request.body, lambda: request.POST, lambda: request.GET,
                       lambda: request.COOKIES, lambda: login(request)).encode()]

    return app


class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


application = {"flask": flask_app, "django": django_app}[sys.argv[1]]()
make_server("127.0.0.1", int(os.environ["PORT"]), application, handler_class=Quiet).serve_forever()
