// Comforts for the code box. The form works without them, and Tab always leaves the box.
const box = document.getElementById("source");
const frame = box.closest(".editor");
const state = document.getElementById("editor-state");
const DRAFT = "assay-draft";

function storage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // The browser forbids it, or it is full.
  }
}

function fit() {
  const lines = box.value.split("\n").length;
  box.rows = Math.max(lines + 1, 18);
  const numbers = Array.from({ length: box.rows }, (_, index) => index + 1);
  frame.querySelector(".gutter").textContent = numbers.join("\n");
  const most = Number(box.dataset.mostBytes);
  const excess = `The source is over the limit of ${most.toLocaleString("en")} bytes. Shorten it.`;
  box.setCustomValidity(new Blob([box.value]).size > most ? excess : "");
  return lines;
}

// Unlike setting the value, this can be undone.
function type(text) {
  if (document.execCommand("insertText", false, text)) return;
  box.setRangeText(text, box.selectionStart, box.selectionEnd, "end");
  box.dispatchEvent(new Event("input"));
}

if (!box.value && (box.value = storage((kept) => kept.getItem(DRAFT)) ?? "")) {
  state.textContent = "This is the text that you last typed in this tab.";
}
box.required = true;
const linesAtFirst = fit();

box.addEventListener("input", () => {
  // Once lines have moved, the marks would point at the wrong ones.
  if (fit() !== linesAtFirst) frame.querySelector(".marks")?.remove();
  state.textContent = "";
  storage((kept) => kept.setItem(DRAFT, box.value));
});
addEventListener("pageshow", fit);

box.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (event.ctrlKey || event.metaKey) return document.getElementById("send").click();
  const line = box.value.slice(0, box.selectionStart).split("\n").pop();
  type("\n" + line.match(/^[ \t]*/)[0] + (line.trimEnd().endsWith(":") ? "    " : ""));
});

for (const link of document.querySelectorAll("[data-source]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const hadText = box.value.trim();
    box.focus({ preventScroll: true });
    box.select();
    type(link.dataset.source);
    box.setSelectionRange(0, 0);
    frame.scrollTop = box.scrollLeft = 0;
    frame.querySelector(".marks")?.remove();
    if (hadText) state.textContent = "The template replaced your text. Undo brings it back.";
  });
}

for (const link of document.querySelectorAll("[data-line]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const lines = box.value.split("\n").slice(0, Number(link.dataset.line));
    const end = lines.join("\n").length;
    box.focus();
    box.setSelectionRange(end - lines.at(-1).trimStart().length, end);
    frame.scrollTop = (lines.length - 5) * parseFloat(getComputedStyle(box).lineHeight);
  });
}

// Enter would otherwise press the form's first button, and submit the strategy.
document.getElementById("upload").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input:not([type=file])")) return;
  event.preventDefault();
  event.currentTarget.querySelector("button").click();
});
