// Every page works without this. It fills in what is slow, follows runs, and lets a box be dragged.
"use strict";

const FOLLOW_MS = 3000;

// Swap an element for its namesake in a fresh copy of the page. If that has none, the page has moved on.
async function refresh(element, address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  const copy = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = copy.getElementById(element.id);
  if (!fresh) return location.reload();
  for (const name of ["data-load", "data-follow", "aria-busy"]) {
    if (!fresh.hasAttribute(name)) element.removeAttribute(name);
  }
  // Left alone when nothing has changed, so that the keyboard's focus stays.
  if (fresh.innerHTML !== element.innerHTML) element.replaceChildren(...fresh.childNodes);
}

async function follow(element) {
  while (element.dataset.follow) {
    await new Promise((wake) => setTimeout(wake, FOLLOW_MS));
    if (!document.hidden) await refresh(element, element.dataset.follow).catch(() => {});
  }
}

async function load(element) {
  try {
    await refresh(element, element.dataset.load);
    drawBoxes();
  } catch {
    element.removeAttribute("aria-busy");
    element.querySelector("a").textContent = "This could not be loaded. Try again.";
  }
}

function drawBoxes() {
  const form = document.getElementById("redraw");
  if (!form) return;
  const picture = document.querySelector(".frame"), drawn = picture.querySelector(".drawn");
  const edges = ["xmin", "ymin", "xmax", "ymax"].map((name) => form.elements[name]);
  const confirm = document.querySelector("#confirm button:not([form])");
  const [score, undo] = document.querySelectorAll("button[form=redraw]");

  function show() {
    const [left, top, right, bottom] = edges.map((edge) => edge.valueAsNumber || 0);
    const moved = edges.some((edge) => edge.value !== edge.defaultValue);
    const box = {x: left, y: top, width: moved ? right - left : 0, height: bottom - top};
    for (const [name, value] of Object.entries(box)) drawn.setAttribute(name, Math.max(value, 0));
    score.disabled = !(moved && right > left && bottom > top);
    score.classList.toggle("primary", moved);
    undo.hidden = !moved;
    // Confirming would stand by the old box while the new one is on the screen.
    if (confirm) confirm.disabled = moved;
  }

  function pixel(event) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(drawn.getScreenCTM().inverse());
    return [at.x, at.y].map((value, axis) => Math.min(Math.max(Math.round(value), 0), edges[axis].max));
  }

  let start = null;
  picture.addEventListener("pointerdown", (event) => {
    start = pixel(event);
    picture.setPointerCapture(event.pointerId);
    event.preventDefault();
  });
  picture.addEventListener("pointermove", (event) => {
    if (!start) return;
    pixel(event).forEach((value, axis) => {
      edges[axis].value = Math.min(value, start[axis]);
      edges[axis + 2].value = Math.max(value, start[axis]);
    });
    show();
  });
  picture.addEventListener("lostpointercapture", () => (start = null));
  form.addEventListener("input", show);
  form.addEventListener("reset", () => setTimeout(show));
  show();
}

document.querySelectorAll("[data-follow]").forEach(follow);
document.querySelectorAll("[data-load]").forEach(load);
drawBoxes();
for (const button of document.querySelectorAll("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}
// Some actions take seconds. Say so, and take no second click.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.hasAttribute("aria-busy")) return event.preventDefault();
  for (const each of [event.target, event.submitter]) each?.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  for (const each of document.querySelectorAll("form[aria-busy], button[aria-busy]")) each.removeAttribute("aria-busy");
});
