// Searching and browsing.
const VIEWS = { group: GROUP_VIEW, entity: ENTITY_VIEW };
const ORDERS = {
  doubt: ["Most doubted", "The groups that the model finds most likely to be wrong."],
  closest: ["Closest calls", "The groups on which the model is nearest to even odds."],
  splits: ["Splits", "Every group that was split, by the number of records that left its largest part."],
  joins: ["Joins", "Every entity that spans groups, the least likely join first."],
  size: ["Largest entities", "Every entity, by size."],
  groupSize: ["Largest groups", "Every group of two or more, by size. Oversized ones are marked."],
  changes: ["Changes", "The entities that were split off or merged since the previous run."],
};

const subjectAddress = ({ kind, id, record }) => addressOf(kind, { id, record: record?.id });

const changesInWords = (changes) =>
  changes.slice(0, 3).map(({ change, previous, records }, at) => [
    at ? "; " : "",
    `${counted(records, "record")} ${change === "split" ? "split from" : "merged in from"} `,
    userText(previous),
    at === 2 && changes.length > 3 && ` and ${inFigures(changes.length - 3)} more`,
  ]);

// The values of the best record, those that match first.
function matchingValues({ id, values, label }, words) {
  const named = [...values.map((value, field) => [run.fields[field], value, run.titledBy.includes(field)]), ["label", label ?? ""], ["id", id]];
  const matches = ([, value]) => words.some((word) => folded(value).includes(word));
  const shown = named.filter(([, value, isTitle]) => value && !isTitle).sort((one, other) => matches(other) - matches(one));
  return shown.map(([name, value]) => html("span", {}, html("i", {}, userText(name)), " ", withMatches(value, words)));
}

function resultList(items, words, addressFor = subjectAddress) {
  const rows = items.map((item) => {
    const view = VIEWS[item.kind];
    const facts = item.record ? item.others > 0 && ` · ${inFigures(item.others + 1)} match` : ` · ${view.judgement(item).short}`;
    const below = item.record ? matchingValues(item.record, words) : item.changes?.length ? changesInWords(item.changes) : [`${view.title} `, userText(item.id)];
    const top = html("div", { class: "row" }, html("b", {}, withMatches(item.title, words)), html("span", { class: "note" }, item.isOwn && "its own entity · ", view.outcome(item), facts));
    return html("li", {}, html("a", { href: addressFor(item) }, top, html("div", { class: "note snippet" }, below)));
  });
  const list = html("ol", { class: "card results" }, rows);
  oneTabStop(list, "a");
  return list;
}

PAGES.search = async ({ q = "", page }) => {
  const found = await get("search", { q: q || " ", page });
  const count = `${found.isCut ? "The best " : ""}${counted(found.count, "result")}${found.isCut ? ". More records match: add a word to find others" : ""}`;
  const summary = !found.count ? "No id or value matches." : found.isNear ? "Nothing matches exactly. These are spelt alike." : `${count}.`;
  const content = [heading("Search: ", userText(q)), html("p", { class: "note", role: "status" }, summary), found.count > 0 && resultList(found.items, wordsOf(q)), pager(found)];
  return { title: `Search: ${q}`, content: html("div", { class: "stack narrow" }, content) };
};

PAGES.browse = async ({ by = "doubt", page }) => {
  const found = await get("browse", { by, page });
  const tabs = Object.entries(ORDERS).map(([name, [title]]) => html("a", { href: addressOf("browse", { by: name }), "aria-current": `${name === by}` }, title));
  const none = by === "changes" && found.isFirstRun ? "This run followed no earlier one: it was not given --previous." : "There are none.";
  const content = [
    heading("Browse"),
    html("div", { class: "tabs" }, tabs),
    note(`${ORDERS[by][1]} ${found.count ? `${inFigures(found.count)} in all.` : none}`),
    found.count > 0 && resultList(found.items, []),
    pager(found),
  ];
  return { title: ORDERS[by][0], content: html("div", { class: "stack narrow" }, content) };
};

// Enter or the down arrow leads from a search field to its first result. Until `searched` is done, the list is still
// that of the text before.
async function stepToResults(event, searched) {
  const { key, target } = event;
  const q = target.value;
  if (!["Enter", "ArrowDown"].includes(key) || !q.trim()) return;
  event.preventDefault();
  await searched();
  if (document.activeElement === target && target.value === q) document.querySelector(".results a")?.focus();
}

// Typing shows the results at once. Clearing the field goes back to where the search began.
function searchFor(q) {
  const isSearching = pageName() === "search";
  if (q.trim()) return go(addressOf("search", { q }), isSearching ? "replaceState" : "pushState", { began: !isSearching || history.state?.began });
  if (isSearching) return history.state?.began ? history.back() : go("./");
}
