// Brings an answer into view where it appears far from the button that asked for it, as on a phone.
(() => {
  let known = [];
  document.addEventListener("redrawn", () => {
    const answers = [...document.querySelectorAll("[data-reveal]")];
    const fresh = answers.find((answer) => !known.includes(answer.dataset.reveal));
    known = answers.map((answer) => answer.dataset.reveal);
    const { top = 0 } = fresh?.getBoundingClientRect() ?? {};
    if (top < 0 || top > 0.7 * innerHeight) fresh.scrollIntoView();
  });
})();
