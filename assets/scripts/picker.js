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

  function cursorOf(picker) {
    const { bounds } = read(picker);
    const point = cursors[picker.id];
    return point && holds(bounds, point) ? point : [(bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2];
  }

  function toggle(picker) {
    if (form.matches(".outdated")) return; // the photo on the screen is about to be replaced
    const point = cursorOf(picker);
    const dropped = [...picker.querySelectorAll(".chosen")]
      .filter((cell) => cell.isPointInFill(new DOMPoint(...point)))
      .map((cell) => String(JSON.parse(cell.dataset.point)));
    const added = picker.dataset.side ? [...point, Number(picker.dataset.side)] : point;
    const { points = [] } = visit.choices;
    visit.choose({ points: dropped.length ? points.filter((each) => !dropped.includes(String(each))) : [...points, added] });
  }

  const on = (name, listener) =>
    form.addEventListener(name, (event) => {
      const picker = event.target.closest(".picker");
      if (picker) listener(picker, event);
    });

  on("pointermove", (picker, event) => moveCursor(picker, pointOf(picker, event)));
  on("focusin", (picker) => moveCursor(picker, cursorOf(picker)));
  on("click", (picker, event) => moveCursor(picker, pointOf(picker, event)) && toggle(picker));
  on("keydown", (picker, event) => {
    const arrow = ARROWS[event.key];
    if (!(arrow || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (!arrow) return toggle(picker);
    const { step, span } = read(picker);
    moveCursor(picker, cursorOf(picker).map((value, axis) => value + arrow[axis] * step[axis] * (span || 1)));
  });
}
