// Verdicts and decisions, wherever they are listed.
const SIGNS = { same: "=", different: "≠", unsure: "?" };
const DONE = {
  answer: "answered",
  move: "moved records out",
  join: "joined two entities",
  confirm: "confirmed an entity",
  withdraw: "withdrew a verdict",
  restore: "restored a verdict",
  import: "imported verdicts",
};

const when = (at) => html("time", { datetime: at }, new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }));
const quoted = (text) => text && html("q", {}, userText(text));
const andMore = (count, shown) => count > shown && html("li", { class: "note" }, `… and ${inFigures(count - shown)} more`);

function verdictLine({ source, target, verdict, titles }) {
  const [one, other] = [source, target].map((id, end) => html("span", { title: id }, userText(titles[end] ?? id)));
  const both = [one, " ", html("b", {}, SIGNS[verdict]), " ", other];
  return [html("span", { class: `tag ${verdict}` }, verdict), " ", titles.includes(null) || source === target ? both : pairLink(source, target, both)];
}

const signedBy = (by) =>
  html("span", { class: "note" }, by ? [" ", userText(by.curator), ", ", when(by.at), " ", quoted(by.note)] : " not from this app");

function verdictList({ items, count }, control = () => null) {
  const lines = items.map((own) => html("li", {}, verdictLine(own), signedBy(own.by), " ", control(own)));
  return count > 0 && html("ul", { class: "verdicts" }, lines, andMore(count, items.length));
}

function decisionItem(decision) {
  const lines = html("ul", { class: "verdicts" }, decision.verdicts.map((own) => html("li", {}, verdictLine(own), decision.kind === "import" && own.by && signedBy(own.by))), andMore(decision.count, decision.verdicts.length));
  const [first] = decision.verdicts;
  const subject = ["move", "join", "confirm"].includes(decision.kind) && first?.titles[0] && [": ", link("record", { id: first.source }, userText(first.titles[0]))];
  const state = decision.undone
    ? html("span", { class: "note" }, "undone by ", userText(decision.undone.curator), ", ", when(decision.undone.at))
    : [decision.isWaiting && html("span", { class: "tag" }, "waits for the next run"), action({ class: "quiet", click: () => undo({ decision: decision.id, key: decision.key }) }, "Undo")];
  return html(
    "li",
    { class: decision.undone && "undone" },
    html("div", { class: "row" }, html("span", {}, html("b", {}, userText(decision.curator)), ` ${DONE[decision.kind]}`, subject, " ", html("span", { class: "note" }, when(decision.at))), state),
    quoted(decision.note),
    decision.count > 2 ? html("details", {}, html("summary", {}, counted(decision.count, "verdict")), lines) : lines,
  );
}
