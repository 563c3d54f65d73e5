// Choosing points in a photo, by pointer or by keyboard. A "points" event carries the change to whoever keeps them.
(() => {
  const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const cursors = new WeakMap();

  const change = (element, detail) => element.dispatchEvent(new CustomEvent("points", { bubbles: true, detail }));
  const holds = ([left, top, right, bottom], [x, y]) => left <= x && x <= right && top <= y && y <= bottom;
  const read = (picker) => ({ ...JSON.parse(picker.dataset.cells), bounds: JSON.parse(picker.dataset.bounds) });

  function pointOf(picker, { clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(picker.getScreenCTM().inverse());
    return [x, y];
  }

  function moveCursor(picker, point) {
    const { origin, step, span, bounds } = read(picker);
    if (!holds(bounds, point)) return false;
    cursors.set(picker, point);
    point.forEach((value, axis) => {
      const corner = origin[axis] + Math.round((value - origin[axis]) / step[axis] - span / 2) * step[axis];
      // On an ancestor, since Gradio resets the attributes of all that it redraws.
      picker.closest(".html-container").style.setProperty(`--cursor-${"xy"[axis]}`, `${span ? corner : value}px`);
    });
    return true;
  }

  function cursorOf(picker) {
    const { bounds } = read(picker);
    const point = cursors.get(picker);
    return point && holds(bounds, point) ? point : [(bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2];
  }

  function toggle(picker) {
    const point = cursorOf(picker);
    const dropped = [...picker.querySelectorAll(".chosen")]
      .filter((cell) => cell.isPointInFill(new DOMPoint(...point)))
      .map((cell) => String(JSON.parse(cell.dataset.point)));
    const added = picker.dataset.side ? [...point, Number(picker.dataset.side)] : point;
    change(picker, (points) => (dropped.length ? points.filter((each) => !dropped.includes(String(each))) : [...points, added]));
  }

  const on = (name, selector, listener) =>
    document.addEventListener(name, (event) => {
      const element = event.target.closest?.(selector);
      if (element) listener(element, event);
    });

  on("pointermove", ".picker", (picker, event) => moveCursor(picker, pointOf(picker, event)));
  on("focusin", ".picker", (picker) => moveCursor(picker, cursorOf(picker)));
  on("click", ".picker", (picker, event) => moveCursor(picker, pointOf(picker, event)) && toggle(picker));
  on("click", "[data-clear]", (button) => {
    button.closest("section").querySelector(".picker").focus({ preventScroll: true });
    change(button, () => []);
  });
  on("keydown", ".picker", (picker, event) => {
    const arrow = ARROWS[event.key];
    if (event.target !== picker || !(arrow || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (!arrow) return toggle(picker);
    const { step, span } = read(picker);
    moveCursor(picker, cursorOf(picker).map((value, axis) => value + arrow[axis] * step[axis] * (span || 1)));
  });
})();
