const ORDERS = {
  doubt: (group) => group.pCorrect,
  unsure: (group) => Math.abs(group.pCorrect - 0.5),
  disputed: (group) => ({ wrong: -group.pCorrect, correct: group.pCorrect - 1 })[group.labelsProve] ?? 1,
  largest: (group) => -group.size,
  smallest: (group) => group.size,
  entities: (group) => -group.parts,
};
const FIELDS_NAMED = 3;

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const part = (view, name) => byId(view.prefix + name);
const searchWords = (view) => folded(part(view, "search").value).split(/\s+/).filter(Boolean);

function disagreements(view, group) {
  const bar = (name, value, kind) =>
    html("div", { class: "note" }, name, html("div", { class: kind, style: `width:${100 * value}%` }), value.toFixed(2));
  const gaps = group.disagreements.slice(0, FIELDS_NAMED).map(({ field, across, usual }) =>
    html(
      "div",
      { class: "gap" },
      html("b", {}, data.fields[field]),
      bar(group.parts > 1 ? `between these ${view.parts}` : "within this group", across, "bar low"),
      bar("usual within an entity", usual, "bar"),
    ),
  );
  const note = gaps.length ? "Similarity of the records shown, from 0 to 1." : "No field is less alike than usual.";
  return html("div", {}, html("h4", {}, "Fields that disagree most"), html("p", { class: "note" }, note), gaps);
}

function recordTable(view, group, pick) {
  const named = group.disagreements.slice(0, FIELDS_NAMED).map(({ field }) => field);
  const filledIn = [...data.fields.keys()].filter((field) => group.records.some((record) => record.values[field]));
  const columns = [
    ["fit", (record) => record.fit.toFixed(2)],
    ...[...new Set([...named, ...filledIn])].map((field) => [
      data.fields[field],
      (record) => record.values[field],
      named.includes(field),
    ]),
    ...(group.records.some((record) => record.label) ? [["known label", (record) => record.label ?? ""]] : []),
    ["record id", (record) => record.id],
  ];
  const words = searchWords(view);
  const cell = (text) => html("div", {}, words.some((word) => folded(text).includes(word)) ? html("mark", {}, text) : text);
  const body = html("tbody", {});
  group.records.forEach((record, number) => {
    if (record.entity !== group.records[number - 1]?.entity) {
      const heading = { colspan: columns.length + 1, style: `color:${colour(record.entity)}` };
      body.append(html("tr", {}, html("th", heading, view.partHeading(group.entities[record.entity]))));
    }
    const row = html(
      "tr",
      { "data-record": number },
      html("td", {}, html("span", { class: "badge", style: `background:${colour(record.entity)}` }, number + 1)),
      columns.map(([, value, differs]) => html("td", { class: differs ? "differs" : "" }, cell(value(record)))),
    );
    row.addEventListener("click", () => pick(number));
    body.append(row);
  });
  const head = columns.map(([name, , differs]) => html("th", { class: differs ? "bad" : "" }, name));
  const table = html("table", {}, html("thead", {}, html("tr", {}, html("th", {}, "#"), head)), body);
  return html("div", { class: "records scrolls" }, table);
}

function joinList(group) {
  if (!group.joins?.length) return null;
  const items = group.joins.map(([a, b, ...why]) => html("li", {}, `Records ${a + 1} and ${b + 1}: ${joinReason(...why)}`));
  return html("div", {}, html("h4", {}, "Joins"), html("ul", { class: "joins" }, items));
}

function showGroup(view, group) {
  const detail = part(view, "detail");
  for (const other of view.items) other.button.setAttribute("aria-current", other === group);
  if (!group) {
    const reason = view.items.length ? `No listed ${view.nouns[0]} matches the search.` : view.none;
    detail.replaceChildren(html("p", { class: "note" }, reason));
    return;
  }
  function pick(number) {
    for (const element of detail.querySelectorAll("[data-record]")) {
      element.classList.toggle("picked", Number(element.dataset.record) === number);
    }
    detail.querySelector("tr.picked").scrollIntoView({ block: "nearest" });
  }
  const facts = [view.judgement(group).long, view.outcome(group)];
  if (group.records.length < group.size) {
    facts.push(`showing ${group.records.length} records${group.entities.length < group.parts ? ` from the largest ${view.parts}` : ""}`);
  }
  const legend = html(
    "p",
    { class: "note" },
    `Colours are ${view.colours}. Lines are the matcher's links; `,
    view.marked(),
    ". Click a record to read it in full. Its fit is its mean probability of matching the records of its group that it was compared with.",
  );
  const reasons = html("div", {}, joinList(group), disagreements(view, group));
  detail.replaceChildren(
    html("h3", {}, `${view.title} ${group.id}`),
    html("p", { class: "note" }, facts.join(" · ")),
    html("div", { class: "overview" }, html("div", {}, drawGraph(group, pick, view.colours), legend), reasons),
    recordTable(view, group, pick),
  );
}

function listGroups(view) {
  const [words, order] = [searchWords(view), ORDERS[part(view, "sort").value]];
  const found = view.items.filter((group) => words.every((word) => group.text.includes(word)));
  found.sort((one, other) => order(one) - order(other));
  part(view, "list").replaceChildren(...found.map((group) => html("li", {}, group.button)));
  part(view, "found").textContent = counted(found.length, ...view.nouns);
  showGroup(view, found[0]);
}

for (const view of [SPLITS, JOINS].filter(({ items }) => items)) {
  for (const group of view.items) {
    const texts = group.records.flatMap((record) => [record.id, record.label ?? "", ...record.values]);
    group.text = folded([group.id, ...group.entities.map(({ id }) => id), ...texts].join("\n"));
    group.button = html(
      "button",
      {},
      html("b", {}, group.records.find((record) => record.values[0])?.values[0] ?? group.id),
      html("span", { class: "note" }, view.judgement(group).short),
      html("span", { class: "note" }, view.outcome(group)),
    );
    group.button.addEventListener("click", () => showGroup(view, group));
  }
  part(view, "search").addEventListener("input", () => listGroups(view));
  part(view, "sort").addEventListener("change", () => listGroups(view));
  listGroups(view);
}
