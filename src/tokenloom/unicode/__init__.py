"""Unicode as tokenizers 0.23 sees it, pinned so that ids never depend on the host."""

from tokenloom.unicode.tables import (
    CODE_POINTS,
    VERSIONS,
    case_groups,
    class_edges,
    combining_classes,
    compositions,
    decompositions,
    expanding_folds,
    grapheme_classes,
    lowercase,
    members,
    property_edges,
    split_scripts,
)

__all__ = [
    "CODE_POINTS",
    "VERSIONS",
    "case_groups",
    "class_edges",
    "combining_classes",
    "compositions",
    "decompositions",
    "expanding_folds",
    "grapheme_classes",
    "lowercase",
    "members",
    "property_edges",
    "split_scripts",
]
