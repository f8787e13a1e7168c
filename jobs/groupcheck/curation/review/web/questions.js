// Answering questions. The model's own probability is not shown, so that it cannot sway the answer.
const ROUND = 50; // of answers, after which learning is suggested
const tab = stored("tab", null) ?? newKey();
// It is stored only while the page is away, so that a reload keeps it and a duplicated tab gets its own.
addEventListener("pageshow", () => store("tab", null));
addEventListener("pagehide", () => store("tab", tab));
let isLearning = false;

async function learnNow() {
  if (isLearning || !run.curator.mayDecide) return;
  isLearning = true;
  failures.delete("learn");
  showFailures();
  showLearning();
  try {
    const learnt = await post("learn", {}, 300);
    say(`Learnt from ${counted(learnt.taught, "verdict")}. ${inFigures(learnt.new)} of the ${counted(learnt.questions, "question")} are new.`);
    await loadStatus();
  } catch (error) {
    fail("learn", "Nothing was learnt.", error);
  }
  isLearning = false;
  // A question that is being read stays, or the next key would answer another.
  if (!pageName() && !byId("same")) await draw({ inPlace: true });
  else showLearning();
}

function showLearning() {
  const hadFocus = document.activeElement?.id === "learn";
  byId("progress")?.replaceWith(progressCard());
  if (hadFocus) byId("learn").focus();
}

function shareRight(kind, { right, wrong, unsure, share, interval }) {
  const round = (own) => `${Math.round(100 * own)}%`;
  const figure = share === null ? html("span", { class: "note" }, "not measured yet") : html("b", {}, `${right} of ${right + wrong} right`);
  const basis = share !== null && note(`So ${interval.map(round).join(" to ")} of all${unsure ? `, allowing for ${unsure} unsure` : ""}.`);
  return html("div", { id: `checked-${kind}` }, html("div", { class: "row" }, kind[0].toUpperCase() + kind.slice(1), figure), basis);
}

function progressCard() {
  const { questions, open, unlearnt, verdicts, waiting, spotChecks } = run.progress;
  const learn = { id: "learn", class: (unlearnt >= ROUND || !open) && "primary", "aria-disabled": `${isLearning}`, "aria-keyshortcuts": "l", click: learnNow };
  return html(
    "aside",
    { class: "card stack", id: "progress" },
    html(
      "div",
      {},
      html("div", { class: "row" }, html("h4", {}, "Progress"), html("span", { id: "done" }, `${inFigures(questions - open)} of ${inFigures(questions)}`)),
      html("progress", { max: questions || 1, value: questions - open, "aria-label": "Questions settled" }),
      note(`${counted(verdicts, "verdict")} in all, ${inFigures(waiting)} waiting for the next run.`),
    ),
    html(
      "div",
      {},
      action(learn, isLearning ? "Learning…" : ["Learn now", keyHint("L")]),
      note(isLearning ? "You can go on answering." : `${counted(unlearnt, "new decision")}. Learn after every ${ROUND} or so.`),
    ),
    html(
      "div",
      {},
      html("h4", {}, "How right is the repair?"),
      Object.entries(spotChecks).map(([kind, checks]) => shareRight(kind, checks)),
      note("Every fifth question is drawn at random to measure this. The range is a 95% interval."),
    ),
    html("p", { class: "note keys" }, keyHint("Z"), " undo ", keyHint("N"), " note ", keyHint("W"), " why ", keyHint("/"), " find"),
  );
}

function noQuestion({ open, questions }) {
  const advice = open
    ? "Other curators have the remaining questions open."
    : questions
      ? "Every question of this round is settled. Learn now brings new ones, and the next run applies your answers."
      : "This run has no questions waiting. Learn now looks for some.";
  return html("div", { class: "card" }, heading("No question is waiting"), html("p", {}, advice), link("browse", {}, "Browse the doubtful groups"));
}

PAGES[""] = async () => {
  const again = stored("again", null);
  store("again", null);
  const answer = await (run.curator.mayDecide ? post("question", { tab, again }) : get("question"));
  if (answer.run !== run.run) await loadStatus();
  showProgress(answer.progress);
  const laidOut = (main) => html("div", { class: "with-aside" }, main, progressCard());
  if (!answer.question) return { title: "Questions", keys: { l: learnNow }, content: laidOut(noQuestion(answer.progress)) };
  const { records } = answer.question;
  const address = addressOf("pair", { a: records[0].id, b: records[1].id });
  const why = () => go(address, "pushState", { fromQuestion: true });
  const { bar, keys } = answering(records, action({ id: "undo", click: undoLast }, "Undo", keyHint("Z")));
  const top = html("div", { class: "row" }, heading("Are these the same?"), html("span", {}, html("button", { class: "quiet", click: why }, "Why"), " ", copyLink(address)));
  const content = laidOut(html("div", { class: "stack" }, top, bar, comparison(records), entitiesBeside(records)));
  return { title: "Questions", keys: { ...keys, l: learnNow, w: why }, content, shown: () => scrollTo(0, 0) };
};
