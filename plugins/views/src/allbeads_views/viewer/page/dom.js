// DOM helpers. Strings always become text nodes, so user text is never parsed as markup.

export const byId = (id) => document.getElementById(id);
export const formatNumber = (count) => count.toLocaleString("en");
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const html = (tag, attributes, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Return the nodes of a message, with text between backticks as <code>. */
export const renderMessage = (text) =>
  text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

const elementsByParent = new WeakMap();

/** Make `parent` hold one child for each item. An unchanged item keeps its element, so focus and drags survive. */
export function reconcileChildren(parent, items, render) {
  const previous = elementsByParent.get(parent) ?? new Map();
  const current = new Map();
  const elements = items.map((item) => {
    let key = JSON.stringify(item);
    while (current.has(key)) key += "+";
    current.set(key, previous.get(key) ?? render(item));
    return current.get(key);
  });
  for (const [key, element] of previous) if (!current.has(key)) element.remove();
  let next = parent.firstChild;
  for (const element of elements) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
  elementsByParent.set(parent, current);
  return elements;
}
