from ctxtop.core.base.document import Document

__all__ = ["Document"]
