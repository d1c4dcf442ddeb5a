// morph makes a live element match a freshly rendered one while keeping every
// node that it can, and with them the focus, typed text, ticks and open panels.
"use strict";

function morph(live, fresh) {
  if (live.isEqualNode(fresh)) return;
  if (live.nodeType !== Node.ELEMENT_NODE) {
    live.nodeValue = fresh.nodeValue;
    return;
  }
  if (live.matches("[data-keep], textarea, :popover-open")) return;
  const changed = live.dataset.mark !== fresh.dataset.mark;
  morphAttributes(live, fresh);
  morphChildren(live, fresh);
  if (changed) live.classList.add("changed");
}

function morphAttributes(live, fresh) {
  for (const { name } of [...live.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open" && name !== "aria-busy") live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (live.getAttribute(name) !== value) live.setAttribute(name, value);
  }
}

// Children pair up by id or, lacking one, by their order among those of their tag.
function morphChildren(live, fresh) {
  const key = (node) => node.nodeName + "#" + (node.getAttribute?.("id") ?? "");
  const spare = Map.groupBy(live.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());

  let next = live.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node);
    const wanted = kept ?? node;
    if (wanted === next) next = next.nextSibling;
    else live.insertBefore(wanted, next);
  }
}
