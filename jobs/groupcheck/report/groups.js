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
const searchWords = () => folded(byId("search").value).split(/\s+/).filter(Boolean);

function percent(share) {
  if (share < 0.01) return "under 1%";
  return share > 0.99 ? "over 99%" : `${Math.round(100 * share)}%`;
}

function outcome(group) {
  const result = group.parts > 1 ? `→ ${counted(group.parts, "entity", "entities")}` : "kept whole";
  return `${counted(group.size, "record")} ${result}`;
}

// Show the model's probability next to what the labels prove. The model does not see the labels, so they may disagree.
function judgement(group) {
  const doubt = percent(1 - group.pCorrect);
  if (group.labelsProve === "unknown") return { short: `${doubt} wrong`, long: `${doubt} likely to be wrong` };
  return {
    short: `proved ${group.labelsProve} (model: ${doubt} wrong)`,
    long: `The labels prove it ${group.labelsProve} · the model alone finds it ${doubt} likely to be wrong`,
  };
}

function disagreements(group) {
  const bar = (name, value, kind) =>
    html("div", { class: "note" }, name, html("div", { class: kind, style: `width:${100 * value}%` }), value.toFixed(2));
  const gaps = group.disagreements.slice(0, FIELDS_NAMED).map(({ field, across, usual }) =>
    html(
      "div",
      { class: "gap" },
      html("b", {}, data.fields[field]),
      bar(group.parts > 1 ? "between these entities" : "within this group", across, "bar low"),
      bar("usual within an entity", usual, "bar"),
    ),
  );
  const note = gaps.length ? "Similarity of the records shown, from 0 to 1." : "No field is less alike than usual.";
  return html("div", {}, html("h4", {}, "Fields that disagree most"), html("p", { class: "note" }, note), gaps);
}

function recordTable(group, pick) {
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
  const words = searchWords();
  const cell = (text) => html("div", {}, words.some((word) => folded(text).includes(word)) ? html("mark", {}, text) : text);
  const body = html("tbody", {});
  group.records.forEach((record, number) => {
    if (record.entity !== group.records[number - 1]?.entity) {
      const { id, size } = group.entities[record.entity];
      const heading = { colspan: columns.length + 1, style: `color:${colour(record.entity)}` };
      body.append(html("tr", {}, html("th", heading, `Entity ${id} · ${counted(size, "record")}`)));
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

function pickRecord(number) {
  for (const element of document.querySelectorAll("[data-record]")) {
    element.classList.toggle("picked", Number(element.dataset.record) === number);
  }
  document.querySelector("tr.picked").scrollIntoView({ block: "nearest" });
}

function showGroup(group) {
  for (const other of data.groups) other.button.setAttribute("aria-current", other === group);
  if (!group) {
    const reason = data.groups.length ? "No listed group matches the search." : "There is no group of two or more.";
    byId("detail").replaceChildren(html("p", { class: "note" }, reason));
    return;
  }
  const facts = [judgement(group).long, outcome(group)];
  if (group.records.length < group.size) {
    facts.push(`showing ${group.records.length} records${group.entities.length < group.parts ? " from the largest entities" : ""}`);
  }
  const legend = html(
    "p",
    { class: "note" },
    "Colours are the proposed entities. Lines are the matcher's links; ",
    html("span", { class: "bad" }, "dashed red ones are cut"),
    ". Click a record to read it in full. Its fit is its mean probability of matching the records it was compared with.",
  );
  byId("detail").replaceChildren(
    html("h3", {}, `Group ${group.id}`),
    html("p", { class: "note" }, facts.join(" · ")),
    html("div", { class: "overview" }, html("div", {}, drawGraph(group, pickRecord), legend), disagreements(group)),
    recordTable(group, pickRecord),
  );
}

function listGroups() {
  const [words, order] = [searchWords(), ORDERS[byId("sort").value]];
  const found = data.groups.filter((group) => words.every((word) => group.text.includes(word)));
  found.sort((one, other) => order(one) - order(other));
  byId("list").replaceChildren(...found.map((group) => html("li", {}, group.button)));
  byId("found").textContent = counted(found.length, "group");
  showGroup(found[0]);
}

for (const group of data.groups) {
  const texts = group.records.flatMap((record) => [record.id, record.label ?? "", ...record.values]);
  group.text = folded([group.id, ...group.entities.map(({ id }) => id), ...texts].join("\n"));
  group.button = html(
    "button",
    {},
    html("b", {}, group.records.find((record) => record.values[0])?.values[0] ?? group.id),
    html("span", { class: "note" }, judgement(group).short),
    html("span", { class: "note" }, outcome(group)),
  );
  group.button.addEventListener("click", () => showGroup(group));
}
byId("search").addEventListener("input", listGroups);
byId("sort").addEventListener("change", listGroups);
listGroups();
