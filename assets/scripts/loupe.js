// Pointing at a box, tapping it or tabbing to it lights its partner, and shows the two enlarged.
(() => {
  const SURROUNDINGS = 0.3; // of a box's side, so that a patch can be recognised
  const POINT_SHARE = 1 / 8; // of the photo, around a point
  const loupe = Object.assign(document.createElement("div"), { id: "loupe", ariaHidden: true });
  let current;

  function enlarged(mark) {
    const picture = mark.ownerSVGElement;
    const { x, y, width, height } = mark.getBBox();
    const isPoint = mark.querySelector(".point");
    const reach = isPoint ? picture.viewBox.baseVal.width * POINT_SHARE : Math.max(width, height) * (0.5 + SURROUNDINGS);
    const crop = document.createElementNS(picture.namespaceURI, "svg");
    crop.setAttribute("viewBox", [x + width / 2 - reach, y + height / 2 - reach, 2 * reach, 2 * reach].join(" "));
    crop.append(...[picture.querySelector(".photo"), ...mark.children].map((part) => part.cloneNode()));
    return crop;
  }

  function place(photos) {
    const [first, last] = [photos[0], photos.at(-1)].map((photo) => photo.getBoundingClientRect());
    const { width, height } = loupe.getBoundingClientRect();
    const [left, top] = [first.left, Math.min(first.top, last.top)];
    const [right, bottom] = [last.right, Math.max(first.bottom, last.bottom)];
    const [wide, tall, gap] = [document.documentElement.clientWidth, innerHeight, 8];
    const [x, y] = [(left + right - width) / 2, (top + bottom - height) / 2];
    const places = [[right + gap, y], [left - gap - width, y], [x, top - gap - height], [x, bottom + gap]].map(([x, y]) => [
      Math.max(gap, Math.min(x, wide - width - gap)),
      Math.max(gap, Math.min(y, tall - height - gap)),
    ]);
    const hidden = ([x, y]) =>
      Math.max(0, Math.min(x + width, right) - Math.max(x, left)) * Math.max(0, Math.min(y + height, bottom) - Math.max(y, top));
    const [bestX, bestY] = places.sort((one, other) => hidden(one) - hidden(other))[0];
    loupe.style.translate = `${bestX}px ${bestY}px`;
  }

  function light(target) {
    current = target?.closest?.("[data-pair]");
    for (const each of document.querySelectorAll(".lit")) each.classList.remove("lit");
    if (!current) return loupe.remove();
    const parts = [...current.closest(".paired").querySelectorAll(`[data-pair="${current.dataset.pair}"]`)];
    const marks = parts.filter((part) => part.matches(".mark"));
    for (const part of parts) part.classList.add("lit");
    const caption = Object.assign(document.createElement("p"), { textContent: marks[0].getAttribute("aria-label") });
    loupe.replaceChildren(...marks.map(enlarged), caption);
    current.closest(".gradio-container").append(loupe);
    place(marks.map((mark) => mark.ownerSVGElement));
  }

  const focused = () => document.activeElement.closest("[data-pair]");
  document.addEventListener("pointerover", ({ target }) => light(target.closest?.("[data-pair]") ?? focused()));
  document.addEventListener("focusin", ({ target }) => light(target));
  document.addEventListener("focusout", () => light(null));
  document.addEventListener("keydown", ({ key }) => key === "Escape" && light(null));
  document.addEventListener("scroll", () => light(current), true);
  document.addEventListener("redrawn", () => light(focused()));
})();
