"""Public API of `allbeads-jira`: the only module that other plugins may import."""

lazy from allbeads_jira.markup.adf import AdfNode, convert_adf_to_markdown, convert_markdown_to_adf
lazy from allbeads_jira.markup.wiki import convert_markdown_to_wiki, convert_wiki_to_markdown

__all__ = [
    "AdfNode",
    "convert_adf_to_markdown",
    "convert_markdown_to_adf",
    "convert_markdown_to_wiki",
    "convert_wiki_to_markdown",
]
