"use strict";
const COLOURS = 9; // base.css defines them

const colour = (number) => `var(--colour-${number % COLOURS})`;
const byId = (id) => document.getElementById(id);
const inFigures = (count) => count.toLocaleString("en");
const counted = (count, one, many = `${one}s`) => `${inFigures(count)} ${count === 1 ? one : many}`;
const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function percent(share) {
  if (share < 0.01) return "under 1%";
  return share > 0.99 ? "over 99%" : `${Math.round(100 * share)}%`;
}

// Strings become text nodes, so no value is ever parsed as markup. A function is a listener, as in {click: save}.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const fill = (element, ...children) => element.replaceChildren(...present(children));
const note = (...children) => html("p", { class: "note" }, children);

// Makes a list one stop for Tab. The arrow keys move among its items, and call `onMove` with the one that they reach.
function oneTabStop(list, selector, onMove = () => {}) {
  const items = () => [...list.querySelectorAll(selector)];
  const stopAt = (chosen) => items().forEach((item) => (item.tabIndex = item === chosen ? 0 : -1));
  list.addEventListener("focusin", ({ target }) => target.matches(selector) && stopAt(target));
  list.addEventListener("keydown", (event) => {
    const all = items();
    const at = all.indexOf(event.target);
    const next = all[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key]];
    if (at < 0 || !next) return;
    event.preventDefault();
    next.focus();
    onMove(next);
  });
  stopAt(items()[0]);
  return stopAt;
}
