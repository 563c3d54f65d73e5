// An owner's edits. A `data-edit` attribute describes one as JSON, and `data-label-from` names the field with its class.
// Each browser tab offers to undo only the edits that were made in it.
function offerEdits(visit) {
  const { form } = visit;
  const log = form.querySelector(".edit-log");
  const recent = () => memory.read("edits") ?? [];
  let headline; // of the answer on the screen
  let outcome; // of the edit that has just been made
  let isEditing = false;

  async function make(edit) {
    if (isEditing || form.ariaBusy === "true") return;
    isEditing = form.ariaBusy = true;
    try {
      visit.say();
      const { words, undoable } = await visit.call("edit", { edit });
      const undone = recent().find(({ id }) => id === edit.id);
      memory.write("edits", [...(words ? [{ id: edit.id, words }] : []), ...recent()].filter(({ id }) => undoable.includes(id)));
      const told = words || (undone ? `Undone: ${undone.words}` : "Your edits are final");
      outcome = { words: told, before: headline, id: words && edit.id };
      for (const field of form.querySelectorAll(".class-field input")) field.value = "";
      announceChange();
    } catch (error) {
      visit.say(error.message, "refused");
      form.ariaBusy = false;
    }
    isEditing = false;
  }

  function undoButton({ id, words }) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "link", textContent: "Undo" });
    return Object.assign(button, { ariaLabel: `Undo: ${words}`, onclick: () => make({ id, action: "undo" }) });
  }

  function showLog() {
    const change = outcome?.before && headline ? ` Before: ${outcome.before}. Now: ${headline}.` : "";
    log.querySelector("[role=status]").textContent = outcome ? `${outcome.words}.${change}` : "";
    log.querySelector(".outcome").hidden = !outcome;
    log.querySelector(".undo").hidden = !outcome?.id;
    log.querySelector("details").hidden = !recent().length;
    log.querySelector("ul").replaceChildren(
      ...recent().map((edit) => {
        const item = document.createElement("li");
        item.append(`${edit.words}. `, undoButton(edit));
        return item;
      }),
    );
    log.hidden = !outcome && !recent().length;
    const { id } = outcome ?? {};
    log.querySelector(".undo").onclick = () => make({ id, action: "undo" });
    outcome = null; // the next answer is about something else
  }

  form.addEventListener("answered", ({ detail }) => {
    headline = detail.headline;
    showLog();
  });
  form.addEventListener("click", ({ target }) => {
    const { edit, labelFrom } = target.closest("[data-edit]")?.dataset ?? {};
    if (target.closest(".finalise")) make({ id: newEditId(), action: "finalise", edits: recent().map(({ id }) => id) });
    if (!edit) return;
    const sources = [...form.querySelectorAll(".ticked:checked")].map((each) => each.value);
    const label = document.getElementById(labelFrom)?.value;
    if (label?.trim() === "") return visit.say("Type a class first, or a name for a new one.", "refused");
    make({ id: newEditId(), sources, label, ...JSON.parse(edit) });
  });
  form.addEventListener("keydown", ({ key, target, isComposing }) => {
    if (key === "Enter" && !isComposing) target.closest(".class-field input")?.closest(".class-field").querySelector("button").click();
  });
}
