// Saving and undoing decisions. The page says "saved" only after the server has, and a failure stays until it is dealt with.
const MESSAGE_SECONDS = 8;
let isSaving = false;
let fading;
const failures = new Map();

const stored = (name, otherwise) => JSON.parse(sessionStorage.getItem(`groupcheck-${name}`)) ?? otherwise;
const store = (name, value) => sessionStorage.setItem(`groupcheck-${name}`, JSON.stringify(value));
const keyHint = (key) => html("kbd", { "aria-hidden": "true" }, key);

// For a title inside a message, whose direction must not turn the rest around.
const isolated = (title) => `\u2068${title}\u2069`;

function say(...message) {
  fill(byId("message"), message);
  clearTimeout(fading);
  fading = setTimeout(() => fill(byId("message")), 1000 * MESSAGE_SECONDS);
}

function showFailures() {
  const lines = [...failures].map(([subject, { message, retry }]) => {
    const dismiss = () => (failures.delete(subject), showFailures());
    return html("div", {}, html("span", {}, message), retry && html("button", { class: "retry", click: retry }, "Try again"), html("button", { click: dismiss }, "Dismiss"));
  });
  fill(byId("failure"), lines);
}

function fail(subject, what, error, retry) {
  failures.set(subject, { message: [html("b", {}, what), ` ${error.message}`], retry });
  fill(byId("message"));
  showFailures();
}

// `send` may be called twice. That is safe, as the server saves each key once. Only a success on the same `subject`
// clears a failure.
async function attempt(subject, what, send, then) {
  if (isSaving) return say("The last decision is still being saved. This one was not taken.");
  isSaving = true;
  let answer;
  try {
    answer = await send();
  } catch (error) {
    return fail(subject, what, error, () => attempt(subject, what, send, then));
  } finally {
    isSaving = false;
  }
  failures.delete(subject);
  showFailures();
  await then(answer);
}

// `made` is what is needed to name the decision and to make it again.
function saved({ decision, conflicts }, text, made) {
  if (decision) store("undoable", [...stored("undoable", []).slice(-200), { decision, made }]);
  const clash = conflicts > 0 && [" It goes against earlier verdicts: ", link("conflicts", {}, "settle that"), "."];
  say(html("span", {}, text, clash), decision && html("button", { click: undoLast }, "Undo"));
  return history.state?.fromQuestion && made?.decision.kind === "answer" ? history.back() : draw({ inPlace: true });
}

function decide(decision, text) {
  const body = { note: byId("note")?.value ?? "", ...decision };
  const [subject, keyed] = [JSON.stringify([body.source, body.target, body.entity, body.records]), { ...body, key: newKey() }];
  return attempt(subject, `Not saved: ${text}.`, () => post("decisions", keyed), (answer) => saved(answer, `Saved: ${text}.`, { decision: body, text }));
}

function undo(decision, made) {
  return attempt(`undo ${decision}`, "Not undone.", () => post(`decisions/${decision}/undo`), () => {
    store("undoable", stored("undoable", []).filter((own) => own.decision !== decision));
    store("again", made?.decision.kind === "answer" ? [made.decision.source, made.decision.target] : null);
    say(html("span", {}, made ? `Undone: ${made.text}.` : "Undone."), made && html("button", { click: () => decide(made.decision, made.text) }, "Redo"));
    return draw({ inPlace: true });
  });
}

function undoLast() {
  const last = stored("undoable", []).at(-1);
  return last ? undo(last.decision, last.made) : say("There is nothing to undo in this tab. The history can undo any decision.");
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
