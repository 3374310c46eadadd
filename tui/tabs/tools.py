"""The Tools tab: what each tool and MCP server costs over the session."""

from ctxtop.core.api.tools import tools_page
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Section
from ctxtop.tui.jobs import BackgroundJob
from ctxtop.tui.tabs.analysis import AnalysisTab


class ToolsTab(AnalysisTab):
    ACTION = "tools"

    def hints(self) -> tuple[str, ...]:
        return ("compare", "read", "pick_session")

    def analyse(self, session: Session, number: int | None, job: BackgroundJob) -> list[Section]:
        return list(tools_page(session, number, cancelled=job.cancelled).sections)
