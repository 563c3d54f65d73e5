// The review page. An answer stays among the choices until the server has stored it, so it survives a reload too.
function startReview(form) {
  const LOOK_MS = 300; // a sooner answer is the tail of a double click, meant for the photo before
  const visit = new Visit(form, "Keep this tab open, and no answer is lost.");
  let shownAt;

  function answer(button) {
    const waited = performance.now() - shownAt;
    if (!button || form.ariaBusy === "true" || waited < LOOK_MS) return;
    visit.choose({ answer: { ...JSON.parse(button.dataset.answer), seconds: waited / 1000 } });
  }

  form.addEventListener("submit", () => visit.choose({ participant: form.querySelector("#participant").value }));
  form.addEventListener("click", ({ target }) => answer(target.closest("[data-answer]")));
  document.addEventListener("keydown", ({ key, repeat, target, ctrlKey, metaKey, altKey }) => {
    if (!(repeat || ctrlKey || metaKey || altKey || target.matches("input")))
      answer([...form.querySelectorAll("[data-answer]")].find((each) => each.ariaKeyShortcuts === key.toUpperCase()));
  });
  form.addEventListener("answered", () => {
    shownAt = performance.now();
    (form.querySelector(".asking") ?? form.querySelector("#participant")).focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  form.querySelector("#participant").value = visit.choices.participant ?? "";
  visit.choose();
}
