// Ties a box to its partners. Pointing at one lights them all, and choosing one in a neighbour goes to its close-ups.
function lightPairs(form) {
  function light(name) {
    for (const part of form.querySelectorAll("[data-pair]")) part.classList.toggle("lit", part.dataset.pair === name);
  }

  // Where the neighbours have different boxes on the query, it shows those of the last one that was pointed at.
  function follow({ target }) {
    const number = target.closest("[data-follow]")?.dataset.follow;
    if (!number) return;
    for (const each of form.querySelectorAll("[data-follow]")) each.classList.toggle("followed", each.dataset.follow === number);
  }

  form.addEventListener("pointerover", (event) => light(event.pointerType === "mouse" && event.target.closest("[data-pair]")?.dataset.pair));
  form.addEventListener("pointerleave", () => light(null));
  for (const name of ["pointerover", "focusin"]) form.addEventListener(name, follow);
  form.addEventListener("click", ({ target }) => {
    const name = target.closest(".match:not([data-follow]) [data-pair]")?.dataset.pair;
    if (name) form.querySelector(`.part[data-pair="${name}"]`).scrollIntoView({ block: "center" });
  });
}
