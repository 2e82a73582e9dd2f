"""Graph algorithms. They are iterative, so the depth of a chain is not limited."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

_COMPLETED = 1 << 62
"""The low link of a node whose component has been yielded: greater than any stack position."""


def find_strong_components(successors: Mapping[int, Sequence[int]], roots: Iterable[int]) -> Iterator[list[int]]:
    """Yield the strongly connected components that are reachable from `roots`, in reverse topological order.

    This is Tarjan's algorithm, with a node's position on the stack as its index.
    """
    low_links: dict[int, int] = {}
    stack: list[int] = []
    for root in roots:
        if root in low_links:
            continue
        low_links[root] = 0
        stack.append(root)
        path = [(root, 0, iter(successors.get(root, ())))]
        while path:
            node, position, remaining = path[-1]
            for successor in remaining:
                if successor not in low_links:
                    low_links[successor] = len(stack)
                    path.append((successor, len(stack), iter(successors.get(successor, ()))))
                    stack.append(successor)
                    break
                if low_links[successor] < low_links[node]:
                    low_links[node] = low_links[successor]
            else:
                path.pop()
                if low_links[node] == position:
                    component = stack[position:]
                    del stack[position:]
                    for member in component:
                        low_links[member] = _COMPLETED
                    yield component
                elif low_links[node] < low_links[path[-1][0]]:
                    low_links[path[-1][0]] = low_links[node]


def find_shortest_path(get_successors: Callable[[int], Iterable[int]], start: int, goal: int) -> list[int] | None:
    """Return a shortest path of at least one edge, including both ends, or None. If they are equal, it is a cycle."""
    predecessors: dict[int, int] = {start: start}
    queue = deque([start])
    while queue:
        node = queue.popleft()
        for successor in get_successors(node):
            if successor == goal:
                path = [goal, node]
                while path[-1] != start:
                    path.append(predecessors[path[-1]])
                return path[::-1]
            if successor not in predecessors:
                predecessors[successor] = node
                queue.append(successor)
    return None
