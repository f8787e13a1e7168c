// Saving and undoing decisions. The page says "saved" only after the server has, and a failure stays until it is dealt with.
const MESSAGE_SECONDS = 8;
let isSaving = false;
let fading;

const stored = (name, otherwise) => JSON.parse(sessionStorage.getItem(`groupcheck-${name}`)) ?? otherwise;
const store = (name, value) => sessionStorage.setItem(`groupcheck-${name}`, JSON.stringify(value));
const keyHint = (key) => html("kbd", { "aria-hidden": "true" }, key);

function say(...message) {
  fill(byId("message"), message);
  clearTimeout(fading);
  fading = setTimeout(() => fill(byId("message")), 1000 * MESSAGE_SECONDS);
}

// `send` may be called twice. That is safe, as the server saves each key once.
async function attempt(failure, send, then) {
  if (isSaving) return;
  isSaving = true;
  let answer;
  try {
    answer = await send();
  } catch (error) {
    fill(byId("message"));
    const again = html("button", { id: "retry", click: () => attempt(failure, send, then) }, "Try again");
    fill(byId("failure"), html("span", {}, html("b", {}, `${failure} `), error.message), again, html("button", { click: () => fill(byId("failure")) }, "Dismiss"));
    return;
  } finally {
    isSaving = false;
  }
  fill(byId("failure"));
  await then(answer);
}

function saved({ decision, conflicts }, text, again) {
  if (decision) store("undoable", [...stored("undoable", []).slice(-200), { decision, again }]);
  const clash = conflicts > 0 && [" It goes against earlier verdicts: ", link("conflicts", {}, "settle that"), "."];
  say(html("span", {}, text, clash), decision && html("button", { click: undoLast }, "Undo"));
  return draw({ inPlace: true });
}

function decide(decision, text) {
  const body = { ...decision, key: newKey(), note: byId("note")?.value ?? "" };
  const again = decision.kind === "answer" ? [decision.source, decision.target] : null;
  return attempt("Not saved.", () => post("decisions", body), (answer) => saved(answer, `Saved: ${text}.`, again));
}

function undo(decision, again) {
  return attempt("Not undone.", () => post(`decisions/${decision}/undo`), () => {
    store("undoable", stored("undoable", []).filter((own) => own.decision !== decision));
    store("again", again ?? null);
    say("Undone.");
    return draw({ inPlace: true });
  });
}

function undoLast() {
  const last = stored("undoable", []).at(-1);
  return last ? undo(last.decision, last.again) : say("There is nothing to undo in this tab. The history can undo any decision.");
}

const action = (attributes, ...text) => html("button", { ...attributes, disabled: attributes.disabled || !run.curator.mayDecide }, text);

function noteField() {
  const leave = ({ key, target }) => key === "Enter" && target.blur();
  const label = "Note for the next decision (optional)";
  return run.curator.mayDecide && html("input", { id: "note", maxlength: 2000, autocomplete: "off", placeholder: "Note (optional)", "aria-label": label, keydown: leave });
}

const focusNote = () => byId("note")?.focus();

function copyLink(address = location.href) {
  const full = new URL(address, location.href).href;
  const click = () => navigator.clipboard?.writeText(full).then(() => say("The address is copied."), () => say(full)) ?? say(full);
  return html("button", { class: "quiet", click }, "Copy link");
}
