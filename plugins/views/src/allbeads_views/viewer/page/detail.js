// The detail pane of the selected bead.

import { callApi, coalesceCalls } from "./api.js";
import { byId, formatNumber, html, reconcileChildren, renderMessage } from "./dom.js";
import { addDependency, removeDependency, setStatus } from "./mutations.js";
import { metadata, state, updateState } from "./state.js";
import { formatState, isResolved, renderLocation, renderPriority, renderState } from "./tiles.js";

const pane = byId("detail");
let displayedRef = null;

/** Render an element that the server parsed from Markdown: a string, or [tag, attributes, children]. */
const renderMarkdown = (node) => (Array.isArray(node) ? html(node[0], node[1], node[2].map(renderMarkdown)) : node);
const formatTimestamp = (text) =>
  Date.parse(text) ? new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : text;
const renderSection = (heading, ...children) => html("section", {}, html("h3", {}, heading), children);
const renderCloseButton = () =>
  html(
    "button",
    { class: "flat icon", "aria-label": "Close the pane", onclick: () => updateState({ selected: null }) },
    "×",
  );

function renderEdge(related) {
  const remove = () => removeDependency(...related.endpoints);
  return html(
    "div",
    { class: "edge", "data-state": related.state },
    html(
      "button",
      { class: "flat related", disabled: !isResolved(related), onclick: () => updateState({ selected: related.uri }) },
      html("span", { class: "meta" }, html("span", { class: "id" }, related.name), renderState(related)),
      html("span", {}, related.title),
    ),
    related.state !== "private" &&
      html(
        "button",
        { class: "flat icon", "aria-label": `Remove the edge with ${related.name}`, onclick: remove },
        "×",
      ),
  );
}

function renderField({ label, value, is_timestamp }) {
  return [html("dt", {}, label), html("dd", {}, is_timestamp ? formatTimestamp(value) : value)];
}

function renderEvidenceRow([label, spans]) {
  const parts = spans.map(([text, color]) => html("span", { "data-color": color }, text));
  return [html("dt", {}, label), html("dd", {}, parts)];
}

const RENDERERS = {
  header: (bead) =>
    html("div", { class: "meta" }, html("span", { class: "id" }, bead.id), renderLocation(bead), renderCloseButton()),
  title: ({ title }) => html("h2", { dir: "auto" }, title),
  controls({ uri, status, ...bead }) {
    async function onchange({ target }) {
      if (!(await setStatus(uri, target.value))) target.value = status;
    }
    const options = [...new Set([...metadata.statuses, status])].map((value) =>
      html("option", { value, selected: value === status }, formatState(value)),
    );
    const focusGraph = () => updateState({ view: "graph", focus: uri });
    const focusHint = "Draw only this bead, its children and what they wait for (o)";
    return html(
      "div",
      { class: "controls" },
      html("select", { id: "status", "aria-label": "Status", onchange }, options),
      renderPriority(bead),
      renderState(bead.state === status ? { state: "" } : bead),
      html("button", { onclick: focusGraph, title: focusHint }, "Focus"),
    );
  },
  fields: ({ fields }) => html("dl", {}, fields.map(renderField)),
  edges: ({ heading, edges, omitted_count }) =>
    renderSection(
      heading,
      edges.map(renderEdge),
      omitted_count > 0 && html("p", { class: "meta" }, `and ${formatNumber(omitted_count)} more`),
    ),
  blockerForm({ uri }) {
    const input = html("input", { id: "blocker", required: true, autocomplete: "off", "aria-label": "Wait for" });
    input.placeholder = "Wait for: an id, or bead://rig/id";
    async function onsubmit(event) {
      event.preventDefault();
      if (await addDependency(uri, input.value)) input.value = "";
    }
    return html("form", { class: "controls", onsubmit }, input, html("button", {}, "Add"));
  },
  text: ({ heading, content }) =>
    renderSection(heading, html("div", { class: "markdown" }, content.map(renderMarkdown))),
  run: ({ rows, summary }) =>
    renderSection(
      "Run",
      html("dl", {}, rows.map(renderEvidenceRow)),
      html("div", { class: "markdown" }, summary.map(renderMarkdown)),
    ),
  comments: ({ comments, omittedCount }) =>
    renderSection(
      omittedCount ? `Comments (${formatNumber(omittedCount)} earlier ones are not shown)` : "Comments",
      comments.map(({ author, created_at, content }) =>
        html(
          "div",
          { class: "comment" },
          html("div", { class: "meta" }, html("b", {}, author), html("span", {}, formatTimestamp(created_at))),
          html("div", { class: "markdown" }, content.map(renderMarkdown)),
        ),
      ),
    ),
  error: ({ message }) => html("p", { class: "error" }, renderMessage(message)),
};

function listParts({ uri, id, rig, context, title, status, priority, comments, ...bead }) {
  return [
    ["header", { id, rig, context }],
    ["title", { title }],
    ["controls", { uri, status, priority, state: bead.state }],
    ["fields", { fields: bead.fields }],
    ...bead.edge_groups.map((group) => ["edges", group]),
    ["blockerForm", { uri }],
    ...bead.sections.map((text) => ["text", text]),
    ...(bead.run.rows.length ? [["run", bead.run]] : []),
    ...(comments.length ? [["comments", { comments, omittedCount: bead.omitted_comment_count }]] : []),
  ];
}

export const refreshDetail = coalesceCalls(async () => {
  const ref = state.selected;
  let parts = [];
  try {
    if (ref) parts = listParts(await callApi("show", { ref }));
  } catch (error) {
    if (error.code === "disconnected" && ref === displayedRef) return;
    parts = [
      ["header", { id: ref }],
      ["error", { message: error.message }],
    ];
  }
  if (ref !== state.selected) return;
  const focused = pane.contains(document.activeElement) && document.activeElement.id;
  reconcileChildren(pane, parts, ([name, values]) => RENDERERS[name](values));
  if (focused) byId(focused)?.focus({ preventScroll: true });
  pane.hidden = !ref;
  if (ref !== displayedRef) pane.scrollTop = 0;
  displayedRef = ref;
});
