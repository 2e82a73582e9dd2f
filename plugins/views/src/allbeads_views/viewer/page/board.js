// The board view: four columns, each paginated.

import { byId, html, reconcileChildren, formatNumber, formatCount } from "./dom.js";
import { highlightDropTarget, trackDrag } from "./drag.js";
import { setStatus } from "./mutations.js";
import { callApi } from "./api.js";
import { metadata, subscribeToState, state } from "./state.js";
import { markSelected, renderLocation, selectTile, findSelectedTile, renderTile } from "./tiles.js";

const container = byId("board");
const getColumns = () => [...container.children];
const getCards = (column) => [...column.querySelectorAll(".tile")];
let pages = {};
subscribeToState(["filter"], () => (pages = {}));

function renderCard(card) {
  const typeLabel = html("span", { class: "type" }, card.status === "deferred" ? card.status : card.issue_type);
  const badges = [
    card.agent && html("span", {}, `@${card.agent}`),
    card.locks.length > 0 && html("span", { title: card.locks.join("\n") }, formatCount(card.locks.length, "lock")),
    card.blocked_by.length > 0 && html("span", { class: "blockers" }, `waits for ${card.blocked_by.join(", ")}`),
  ];
  const element = renderTile(
    card,
    [renderLocation(card), typeLabel],
    badges.some(Boolean) && html("div", { class: "meta" }, badges),
  );
  element.addEventListener("pointerdown", (downEvent) => startCardDrag(element, downEvent));
  return element;
}

function startCardDrag(card, downEvent) {
  const bounds = card.getBoundingClientRect();
  const sourceColumn = card.closest(".column");
  const preview = card.cloneNode(true);
  preview.classList.add("drag-preview");
  preview.style.width = `${bounds.width}px`;
  trackDrag(downEvent, {
    click: () => selectTile(card),
    move(event) {
      preview.style.left = `${bounds.left + event.clientX - downEvent.clientX}px`;
      preview.style.top = `${bounds.top + event.clientY - downEvent.clientY}px`;
      if (!preview.isConnected) document.body.append(preview);
      card.classList.add("dragging");
      highlightDropTarget(event, ".column");
    },
    end(event) {
      const target = highlightDropTarget(event, ".column");
      highlightDropTarget(null);
      preview.remove();
      card.classList.remove("dragging");
      if (target && target !== sourceColumn) setStatus(card.dataset.uri, target.dataset.status);
    },
  });
}

function renderColumn({ name, status }) {
  function changePage(delta) {
    pages[status] = (pages[status] ?? 0) + delta;
    column.querySelector(".cards").scrollTop = 0;
    container.dispatchEvent(new Event("pagechange"));
  }
  const column = html(
    "section",
    { class: "column", "data-status": status, "aria-label": name },
    html("h2", {}, name, html("span", { class: "count" })),
    html("div", { class: "cards" }),
    html(
      "div",
      { class: "pagination" },
      html("button", { class: "flat icon", "aria-label": "Previous page", onclick: () => changePage(-1) }, "‹"),
      html("span", {}),
      html("button", { class: "flat icon", "aria-label": "Next page", onclick: () => changePage(1) }, "›"),
    ),
  );
  return column;
}

function getCardState(card, columnStatus) {
  if (card.is_ready) return "ready";
  return columnStatus === "open" ? card.status : columnStatus;
}

function updateColumn(column, { status, count, cards, offset }) {
  pages[status] = offset / metadata.page_size; // the server clamps the page if the column has shrunk
  column.querySelector(".count").textContent = formatNumber(count);
  const items = cards.map((card) => ({ ...card, state: getCardState(card, status) }));
  reconcileChildren(column.querySelector(".cards"), items, renderCard);
  const pagination = column.querySelector(".pagination");
  const [previous, range, next] = pagination.children;
  pagination.hidden = count === cards.length;
  range.textContent = `${formatNumber(offset + 1)}–${formatNumber(offset + cards.length)} of ${formatNumber(count)}`;
  previous.disabled = offset === 0;
  next.disabled = offset + cards.length >= count;
}

export const board = {
  container,
  tip: "Drag a card to another column to change its status.",
  load: () => callApi("board", { filter: state.filter, pages }),
  show(response) {
    const elements = reconcileChildren(
      container,
      response.columns.map(({ name, status }) => ({ name, status })),
      renderColumn,
    );
    response.columns.forEach((column, index) => updateColumn(elements[index], column));
    const count = response.columns.reduce((sum, column) => sum + column.count, 0);
    return { count, summary: [formatCount(count, "bead")] };
  },
  highlightSelection: () => markSelected(container),
  revealSelection: () => findSelectedTile(container)?.scrollIntoView({ block: "nearest", inline: "nearest" }),
  moveSelection(dx, dy) {
    const lanes = getColumns()
      .map(getCards)
      .filter((cards) => cards.length);
    const current = findSelectedTile(container);
    const laneIndex = lanes.findIndex((cards) => cards.includes(current));
    const cards = laneIndex < 0 ? lanes[0] : lanes[laneIndex + dx];
    const row = laneIndex < 0 ? 0 : lanes[laneIndex].indexOf(current) + dy;
    selectTile(cards?.[Math.min(row, cards.length - 1)]);
    this.revealSelection();
  },
  handleShiftArrow(dx) {
    const sourceColumn = findSelectedTile(container)?.closest(".column");
    const target = sourceColumn && dx && getColumns()[getColumns().indexOf(sourceColumn) + dx];
    if (target) setStatus(state.selected, target.dataset.status);
  },
};
