"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const CAUTION = "A match is a lead for a person to check, not an identification.";

// Strings become text nodes, so nothing that a user named is ever read as markup.
function element(tag, attributes, ...children) {
  const isSvg = ["svg", "line", "circle"].includes(tag);
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat());
  return node;
}

const colour = (index) => `hsl(${(215 + 137.5 * index) % 360} 70% 52%)`;
