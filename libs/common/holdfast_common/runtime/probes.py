"""/healthz and /readyz, answering as controller-runtime's do."""

from collections.abc import Callable, Iterable, Mapping

from aiohttp import web

#: Yields a line for each problem, and nothing when all is well.
Check = Callable[[], Iterable[str]]


def probe_routes(path: str, checks: Mapping[str, Check]) -> list[web.RouteDef]:
    async def all_checks(request: web.Request) -> web.Response:
        excluded = {name.strip() for name in request.query.getall("exclude", [])}
        lines, failed = [], False
        for name in sorted(checks):
            if name in excluded:
                lines.append(f"[+]{name} excluded: ok")
            elif any(checks[name]()):
                lines.append(f"[-]{name} failed: reason withheld")
                failed = True
            else:
                lines.append(f"[+]{name} ok")
        if not failed and "verbose" not in request.query:
            return _text(200, "ok")
        if unknown := sorted(excluded - checks.keys()):
            names = ",".join(f'"{name}"' for name in unknown)
            lines.append(f"warn: some health checks cannot be excluded: no matches for {names}")
        lines.append(f"healthz check {'failed' if failed else 'passed'}")
        return _text(500 if failed else 200, "\n".join(lines) + "\n")

    async def one_check(request: web.Request) -> web.Response:
        check = checks.get(request.match_info["name"])
        if check is None:
            return _text(404, "404 page not found\n")
        if problems := list(dict.fromkeys(check())):
            return _text(500, "internal server error: " + "\n".join(problems) + "\n")
        return _text(200, "ok")

    path = "/" + path.lstrip("/")
    return [
        web.get(path, all_checks),
        web.get(f"{path}/", all_checks),
        web.get(f"{path}/{{name}}", one_check),
    ]


def _text(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text, headers={"X-Content-Type-Options": "nosniff"})
