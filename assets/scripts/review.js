// The review page. An answer stays among the choices until the server has stored it, so it survives a reload too.
function startReview(form) {
  const visit = new Visit(form, "Keep this tab open, and no answer is lost.");
  const looked = takeKeys(form);

  function answer(button) {
    const waited = looked();
    if (!button || !waited) return;
    visit.choose({ answer: { ...JSON.parse(button.dataset.answer), seconds: waited / 1000 } });
  }

  form.addEventListener("submit", () => visit.choose({ participant: form.querySelector("#participant").value }));
  form.addEventListener("click", ({ target }) => answer(target.closest("[data-answer]")));
  form.addEventListener("answered", () => {
    (form.querySelector(".asking") ?? form.querySelector("#participant")).focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  form.querySelector("#participant").value = visit.choices.participant ?? "";
  visit.choose();
}
