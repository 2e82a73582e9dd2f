"""Looks up who has write access to a repository.

`authorAssociation` is not enough, because a member or collaborator may have read access only.
"""

from collections.abc import Iterable, Mapping
from itertools import batched

from allbeads_github.client import GitHubClient
from allbeads_github.issues.queries import CollaboratorPage, PostNode, build_permissions_query

_WRITE_PERMISSIONS = ("WRITE", "MAINTAIN", "ADMIN")
_LOGINS_PER_QUERY = 100


class WriteAccessCache:
    """The write access of each author, starting from the first page of the repository's collaborators.

    `first_page` is None if the token may not list collaborators. Only the token's own account is then trusted.
    """

    def __init__(
        self, client: GitHubClient, repository_variables: Mapping[str, str], first_page: CollaboratorPage | None
    ) -> None:
        self._client = client
        self._repository_variables = repository_variables
        self._can_write = {"": False}
        self._is_complete = not (first_page and first_page["pageInfo"]["hasNextPage"])
        self._add_collaborators(first_page)

    async def load_authors(self, posts: Iterable[PostNode]) -> None:
        """Fetch the permissions of the authors of `posts` that are not cached yet."""
        if self._is_complete:
            return
        missing_logins = sorted(set(map(_get_login, posts)) - self._can_write.keys())
        for logins in batched(missing_logins, _LOGINS_PER_QUERY, strict=False):
            variables = {**self._repository_variables, **{f"u{index}": login for index, login in enumerate(logins)}}
            query = build_permissions_query(len(logins))
            data = await self._client.call_graphql(query, variables, ignored_errors=["NOT_FOUND"])
            self._can_write |= dict.fromkeys(logins, False)
            for page in (data["repository"] or {}).values():
                self._add_collaborators(page)

    def has_trusted_author(self, post: PostNode) -> bool:
        """Return whether the author is the token's account or has write access. Call `load_authors` first."""
        return post["viewerDidAuthor"] or self._can_write.get(_get_login(post), False)

    def _add_collaborators(self, page: CollaboratorPage | None) -> None:
        for edge in page["edges"] if page else ():
            if edge:
                self._can_write[edge["node"]["login"].lower()] = edge["permission"] in _WRITE_PERMISSIONS


def _get_login(post: PostNode) -> str:
    """Return the author's login, or "" for a deleted account or an app, which may share its name with a user."""
    author = post["author"]
    return author["login"].lower() if author and author["__typename"] != "Bot" else ""
