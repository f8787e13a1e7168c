"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#1f5fbf", "#b85c00", "#1a7f4b", "#7d46b8", "#0b7f8c", "#b0347f", "#6d6a12", "#7a4b35", "#44506b"];

const colour = (number) => COLOURS[number % COLOURS.length];
const byId = (id) => document.getElementById(id);
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

// Strings become text nodes, so no value is ever parsed as markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(2).filter((child) => child !== null));
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
