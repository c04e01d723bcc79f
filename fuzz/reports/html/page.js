"use strict";

// A case is drawn at its end. Stepping back dims or hides what carries a later `data-at`.
function showMove(section, move) {
  const slider = section.querySelector(".stepper input");
  const last = Number(slider.max);
  move = Math.min(Math.max(move, 0), last);
  slider.value = move;
  section.querySelector("output").textContent = `move ${move} of ${last}`;
  for (const part of section.querySelectorAll("[data-at]")) {
    part.classList.toggle("later", Number(part.dataset.at) > move);
    part.classList.toggle("now", Number(part.dataset.at) === move && move < last);
  }
  markTip(section, move === last);
  const count = (selector, noun) => {
    const number = section.querySelectorAll(`${selector}:not(.later)`).length;
    return `${number} ${noun}${number === 1 ? "" : "s"}`;
  };
  section.querySelector(".so-far").textContent =
    `${move < last ? "So far" : "In all"}: ${count(".observed li", "effect")}, ` +
    count(".checkpoint", "checkpoint");
}

// On the way, the tip is the highest id so far, and a branch is lost once the tip has left it.
function markTip(section, atEnd) {
  const nodes = [...section.querySelectorAll(".checkpoint[data-number]")];
  const saved = new Map(
    nodes.filter((node) => !node.matches(".later")).map((node) => [node.dataset.number, node]),
  );
  const tip = saved.get(String(Math.max(...saved.keys())));
  const line = new Set();
  for (let node = tip; node && !line.has(node); node = saved.get(node.dataset.parent)) {
    line.add(node);
  }
  for (const node of nodes) {
    const lost = node.dataset.fate === "lost" && saved.has(node.dataset.number) && !line.has(node);
    const fate = atEnd ? node.dataset.fate : node === tip ? "tip" : lost ? "lost" : "";
    node.classList.toggle("tip", fate === "tip");
    node.classList.toggle("lost", fate === "lost");
    node.querySelector("em").textContent = fate;
  }
}

for (const section of document.querySelectorAll(".case")) {
  const slider = section.querySelector(".stepper input");
  const go = (by) => showMove(section, Number(slider.value) + by);
  slider.addEventListener("input", () => go(0));
  section.querySelector(".back").addEventListener("click", () => go(-1));
  section.querySelector(".next").addEventListener("click", () => go(1));
  for (const row of section.querySelectorAll("tr[data-at]")) {
    row.addEventListener("click", () => showMove(section, Number(row.dataset.at)));
  }
  go(0);
}
