// The labelling page. As in a review, an answer stays among the choices until the server has stored it.
// `history` lists this tab's answers and skips, so that each can be undone.
function startLabelling(form) {
  const MOST_STEPS = 20;
  const visit = new Visit(form, "Keep this tab open, and no answer is lost.");
  const looked = takeKeys(form);
  const asked = () => Number(form.querySelector("[data-photo]").dataset.photo);
  const withStep = (step) => [...(visit.choices.history ?? []), step].slice(-MOST_STEPS);
  const estimates = memory.read("estimates") ?? {}; // by how many photos had a label

  function answer(labels, more = {}) {
    const { screen, photo } = visit.choices;
    const id = newEditId();
    // The first answer starts the gallery, which cannot be undone.
    const history = screen === "start" ? [] : withStep({ id, screen, photo });
    visit.choose({ answer: { id, labels }, photo: null, history, ...more });
  }

  // A refusal draws the screen again, and must not cost what was typed and ticked on it.
  const groupInputs = () => [...form.querySelectorAll(".group input")];
  const groupsKey = () => String([...form.querySelectorAll(".group [type=checkbox]")].map((each) => each.value));
  let draft;

  function restoreDraft() {
    if (draft?.key === groupsKey()) groupInputs().forEach((input, at) => Object.assign(input, draft.inputs[at]));
  }

  function confirmGroups() {
    draft = { key: groupsKey(), inputs: groupInputs().map(({ value, checked }) => ({ value, checked })) };
    const labels = {};
    const unticked = [...(visit.choices.unticked ?? [])];
    for (const group of form.querySelectorAll(".group")) {
      const name = group.querySelector("[type=text]").value.trim();
      for (const { checked, value } of name ? group.querySelectorAll("[type=checkbox]") : []) {
        if (checked) labels[value] = name;
        else unticked.push(Number(value));
      }
    }
    const screen = visit.choices.screen === "sure" ? "sure" : "question";
    if (screen === "sure" && !Object.keys(labels).length) visit.choose({ unticked });
    else if (new Set(Object.values(labels).map((name) => name.toLowerCase())).size >= (visit.choices.screen === "start" ? 2 : 1)) answer(labels, { unticked, screen });
    else visit.say(visit.choices.screen === "start" ? "Give at least two groups different names." : "Name a group first.", "refused");
  }

  function skip() {
    const photo = asked();
    visit.choose({ skipped: [...(visit.choices.skipped ?? []), photo], photo: null, history: withStep({ screen: "question", photo }) });
  }

  function undo() {
    const { history = [], skipped = [] } = visit.choices;
    if (!history.length) return visit.say("There is nothing more to undo. `corr-demo serve --edit` corrects any photo.", "refused");
    const { id, screen, photo } = history.at(-1);
    visit.choose({ answer: id && { id }, screen, photo, skipped: skipped.filter((each) => each !== photo), history: history.slice(0, -1) });
  }

  function drawRise(labelled, estimate) {
    for (const count in estimates) if (count > labelled) delete estimates[count];
    estimates[labelled] = estimate;
    memory.write("estimates", estimates);
    const [first] = Object.keys(estimates);
    const points = Object.entries(estimates).map(([count, each]) => [(100 * (count - first)) / (labelled - first || 1), 20 - 20 * each]);
    form.querySelector(".rise polyline").setAttribute("points", points.join(" "));
  }

  form.addEventListener("submit", () => {
    const typed = form.querySelector("#typed");
    if (!looked()) return;
    if (!typed) confirmGroups();
    else if (typed.value.trim()) answer({ [asked()]: typed.value });
    else visit.say("Type a class first, or a name for a new one.", "refused");
  });
  form.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button || !looked()) return;
    if (button.dataset.label) answer({ [asked()]: button.dataset.label });
    if (button.matches(".skip")) skip();
    if (button.matches(".undo")) undo();
  });
  // Enter in a group's name goes on to the next one, so that it does not confirm groups which are yet to be looked at.
  form.addEventListener("keydown", (event) => {
    const group = event.key === "Enter" && !event.isComposing && event.target.matches("[type=text]") && event.target.closest(".group");
    if (!group) return;
    event.preventDefault();
    (group.nextElementSibling?.querySelector("input") ?? form.querySelector(".confirming .primary")).focus();
  });
  form.addEventListener("answered", ({ detail: { labelled, estimate, not_undone } }) => {
    restoreDraft();
    if (not_undone) visit.say(not_undone, "refused");
    if (estimate !== null) drawRise(labelled, estimate);
    if (form.querySelector(".running")) setTimeout(() => visit.choices.screen === "finishing" && visit.choose(), 1000);
    form.querySelector("#screen h2")?.focus({ preventScroll: true });
    scrollTo(0, 0);
  });
  visit.choose();
}
