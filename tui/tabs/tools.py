"""The Tools tab: what each tool and MCP server costs over the session."""

from ctxtop.core.api.session import Session
from ctxtop.core.api.tools import tools_page
from ctxtop.core.base.document import Document
from ctxtop.core.views.layout import Page
from ctxtop.tui.tabs.base import AnalysisTab
from ctxtop.tui.workspace import BackgroundJob


class ToolsTab(AnalysisTab[Document]):
    ACTION = "tools"

    def hints(self) -> tuple[str, ...]:
        return ("compare", "read", "maximise", "pick_session")

    def analyse(self, session: Session, number: int | None, job: BackgroundJob) -> Page[Document]:
        return tools_page(session, number, cancelled=job.cancelled)
