// What the review and the labelling pages share: keys that press buttons, and a guard against double presses.
const LOOK_MS = 300; // a sooner answer is the tail of a double click, meant for the photo before

// Returns a function that tells for how long the question has been on the screen, or 0 if it cannot be answered yet.
function takeKeys(form) {
  let shownAt;
  form.addEventListener("answered", () => (shownAt = performance.now()));
  document.addEventListener("keydown", (event) => {
    const { key, repeat, target, ctrlKey, metaKey, altKey } = event;
    if (key === "Escape") target.blur();
    const isForTheControl = target.matches("[type=text]") || (key === "Enter" && target.matches("button, a, summary"));
    if (repeat || ctrlKey || metaKey || altKey || isForTheControl) return;
    const control = form.querySelector(`[aria-keyshortcuts~="${CSS.escape(key)}" i]`);
    if (!control) return;
    event.preventDefault();
    if (control.matches("input")) control.focus();
    else control.click();
  });
  return () => {
    const waited = performance.now() - shownAt;
    return form.ariaBusy === "true" || waited < LOOK_MS ? 0 : waited;
  };
}
