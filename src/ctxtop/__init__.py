"""See what fills a coding agent's context window, why a search missed, and when to compact.

Each command is a function here, and returns what the command's `--json` prints. docs/python-api.md has
examples. A function's module is imported when the function is first used, because the hook imports this
package on every tool call.
"""

TYPE_CHECKING = False  # Importing `typing` would take longer than the hook does.

_EXPORTS = {
    "api.advice": ("advise", "brief"),
    "api.audit": ("audit",),
    "api.caches": ("purge_caches",),
    "api.compare": ("compare",),
    "api.export": ("export",),
    "api.install": ("doctor", "install", "savings", "uninstall"),
    "api.report": ("report",),
    "api.run": ("run",),
    "api.search": ("search",),
    "api.session": ("Session", "open_session"),
    "api.sessions": ("sessions",),
    "api.share": ("share", "unshare"),
    "api.status": ("status",),
    "api.store": ("adopt", "get", "index", "plan_purge", "purge", "sources", "stores"),
    "api.tools": ("tools",),
    "api.top": ("top",),
    "api.usage": ("usage",),
    "api.whatif": ("applied_changes", "apply_change", "undo_change", "whatif"),
    "api.why": ("probe", "why"),
    "base.errors": ("CtxtopError", "NothingFound"),
    "session.overrides": ("Override",),
}

if TYPE_CHECKING:
    from ctxtop.core.api.advice import advise as advise
    from ctxtop.core.api.advice import brief as brief
    from ctxtop.core.api.audit import audit as audit
    from ctxtop.core.api.caches import purge_caches as purge_caches
    from ctxtop.core.api.compare import compare as compare
    from ctxtop.core.api.export import export as export
    from ctxtop.core.api.install import doctor as doctor
    from ctxtop.core.api.install import install as install
    from ctxtop.core.api.install import savings as savings
    from ctxtop.core.api.install import uninstall as uninstall
    from ctxtop.core.api.report import report as report
    from ctxtop.core.api.run import run as run
    from ctxtop.core.api.search import search as search
    from ctxtop.core.api.session import Session as Session
    from ctxtop.core.api.session import open_session as open_session
    from ctxtop.core.api.sessions import sessions as sessions
    from ctxtop.core.api.share import share as share
    from ctxtop.core.api.share import unshare as unshare
    from ctxtop.core.api.status import status as status
    from ctxtop.core.api.store import adopt as adopt
    from ctxtop.core.api.store import get as get
    from ctxtop.core.api.store import index as index
    from ctxtop.core.api.store import plan_purge as plan_purge
    from ctxtop.core.api.store import purge as purge
    from ctxtop.core.api.store import sources as sources
    from ctxtop.core.api.store import stores as stores
    from ctxtop.core.api.tools import tools as tools
    from ctxtop.core.api.top import top as top
    from ctxtop.core.api.usage import usage as usage
    from ctxtop.core.api.whatif import applied_changes as applied_changes
    from ctxtop.core.api.whatif import apply_change as apply_change
    from ctxtop.core.api.whatif import undo_change as undo_change
    from ctxtop.core.api.whatif import whatif as whatif
    from ctxtop.core.api.why import probe as probe
    from ctxtop.core.api.why import why as why
    from ctxtop.core.base.errors import CtxtopError as CtxtopError
    from ctxtop.core.base.errors import NothingFound as NothingFound
    from ctxtop.core.session.overrides import Override as Override
else:
    __all__ = [name for names in _EXPORTS.values() for name in names]

    def __getattr__(name):
        from importlib import import_module

        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"ctxtop.core.{module}"), name)
        raise AttributeError(f"module 'ctxtop' has no attribute {name!r}")

    def __dir__():
        return __all__
