// Choosing points in a photo, by pointer or by keyboard.
function pickPoints(visit) {
  const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const { form } = visit;
  const cursors = {}; // by the picker's id, since each answer draws it anew

  const holds = ([left, top, right, bottom], [x, y]) => left <= x && x <= right && top <= y && y <= bottom;
  const read = (picker) => ({ ...JSON.parse(picker.dataset.cells), bounds: JSON.parse(picker.dataset.bounds) });

  function pointOf(picker, { clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(picker.getScreenCTM().inverse());
    return [x, y];
  }

  function moveCursor(picker, point) {
    const { origin, step, span, bounds } = read(picker);
    if (!holds(bounds, point)) return false;
    cursors[picker.id] = point;
    point.forEach((value, axis) => {
      const corner = origin[axis] + Math.round((value - origin[axis]) / step[axis] - span / 2) * step[axis];
      form.style.setProperty(`--cursor-${"xy"[axis]}`, `${span ? corner : value}px`);
    });
    return true;
  }

  function windowOf({ viewBox }) {
    const { x, y, width, height } = viewBox.baseVal;
    return [x, y, x + width, y + height];
  }

  function cursorOf(picker) {
    const [left, top, right, bottom] = windowOf(picker);
    const point = cursors[picker.id];
    return point && holds(windowOf(picker), point) ? point : [(left + right) / 2, (top + bottom) / 2];
  }

  function toggle(picker, point) {
    if (form.matches(".outdated")) return; // the photo on the screen is about to be replaced
    const added = picker.dataset.side ? [...point, Number(picker.dataset.side)] : point;
    const { step } = read(picker);
    const hit = [...picker.querySelectorAll(".chosen")]
      .filter((cell) => cell.isPointInFill(new DOMPoint(...point)))
      .map((cell) => String(JSON.parse(cell.dataset.point)));
    const isSame = (other) => other[2] === added[2] && step.every((side, axis) => Math.abs(other[axis] - point[axis]) < side / 2);
    const { points = [] } = visit.choices;
    const kept = points.filter((each) => !hit.includes(String(each)) && !isSame(each));
    visit.choose({ points: kept.length < points.length ? kept : [...points, added] });
  }

  const on = (name, listener) =>
    form.addEventListener(name, (event) => {
      const picker = event.target.closest(".picker");
      if (picker) listener(picker, event);
    });

  on("pointermove", (picker, event) => moveCursor(picker, pointOf(picker, event)));
  on("focusin", (picker) => moveCursor(picker, cursorOf(picker)));
  on("click", (picker, event) => moveCursor(picker, pointOf(picker, event)) && toggle(picker, cursors[picker.id]));
  on("keydown", (picker, event) => {
    const arrow = ARROWS[event.key];
    if (!(arrow || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (!arrow) return toggle(picker, cursorOf(picker));
    const { step, span } = read(picker);
    const next = cursorOf(picker).map((value, axis) => value + arrow[axis] * step[axis] * (span || 1));
    if (holds(windowOf(picker), next)) moveCursor(picker, next);
  });
}
