// One group or entity in full: its graph, the reasons and its records. In the options of `drawDetail`:
//   words            the words to mark
//   onPick(number)   is called when the user picks a record
//   link(kind, ids, text)   wraps the name of a group, an entity or a pair
//   facts, actions   elements to put beside the graph, and above the records
//   rowControl(record)      what each row starts with, beside its number
const FIELDS_NAMED = 3;

// Fields explain only what the model decided, or would have.
const blamesFields = ({ reasons, pCorrect }) => !reasons?.length || reasons.includes("model") || (pCorrect ?? 1) < 0.5;
const namedFields = (group) => (blamesFields(group) ? group.disagreements.slice(0, FIELDS_NAMED) : []);

function likenessBar(name, value, kind = "") {
  const bar = html("div", { class: `bar ${kind}`, style: `width:${100 * value}%` });
  return html("div", { class: "note" }, name, bar, value.toFixed(2));
}

function splitReasons(group) {
  if (!group.reasons?.length) return null;
  const causes = new Intl.ListFormat("en").format(group.reasons.map((reason) => SPLIT_BY[reason]));
  const opinion = blamesFields(group) ? " The model finds it wrong too." : " The model alone would have kept it whole.";
  return html("p", { class: "why" }, html("b", {}, `Split by ${causes}.`), !group.reasons.includes("model") && opinion);
}

function disagreements(view, group, fields) {
  if (!blamesFields(group) || group.size === 1) return null;
  const gaps = namedFields(group).map(({ field, across, usual }) =>
    html(
      "div",
      { class: "gap" },
      html("b", {}, userText(fields[field])),
      likenessBar(group.parts > 1 ? `between these ${view.parts}` : `within this ${view.nouns[0]}`, across, "low"),
      likenessBar("usual within an entity", usual),
    ),
  );
  const caption = gaps.length ? "Similarity of the records shown, from 0 to 1." : "No field is less alike than usual.";
  return html("div", {}, html("h4", {}, "Fields that disagree most"), note(caption), gaps);
}

// An end past the records that are shown is one of `group.outside`.
function edgeList(name, kind, edges, describe, group, link) {
  if (!edges.length) return null;
  const total = group.edgeCounts?.[kind] ?? edges.length;
  const all = [...group.records, ...(group.outside ?? [])];
  const end = (number) =>
    number < group.records.length
      ? html("span", { class: "badge", style: `background:${colour(all[number].entity)}` }, number + 1)
      : html("span", { title: all[number].id }, userText(all[number].title), " (elsewhere)");
  const items = edges
    .map((edge) => [Math.min(edge[0], edge[1]), Math.max(edge[0], edge[1]), describe(edge)])
    .sort((one, other) => one[0] - other[0] || one[1] - other[1])
    .map(([a, b, reason]) => html("li", {}, link("pair", [all[a].id, all[b].id], [end(a), " and ", end(b)]), `: ${reason}`));
  const list = html("ul", { class: `edges ${kind}` }, items);
  oneTabStop(list, "a");
  return html("div", {}, html("h4", {}, `${name}${group.records.length < group.size ? " of the records shown" : ""} (${total > edges.length ? `the first ${inFigures(edges.length)} of ` : ""}${inFigures(total)})`), list);
}

function recordTable(view, group, fields, pick, { words, link, rowControl }) {
  const named = namedFields(group).map(({ field }) => field);
  const filledIn = [...fields.keys()].filter((field) => group.records.some((record) => record.values[field]));
  const has = (key) => group.records.some((record) => record[key] != null);
  const ofField = (field) => ({ name: fields[field], value: (record) => record.values[field], differs: named.includes(field) });
  const columns = present([
    [...new Set([...(group.titleFields ?? []), ...named, ...filledIn])].map(ofField),
    has("label") && { name: "known label", value: (record) => record.label ?? "" },
    has("fit") && { name: "fit", value: (record) => record.fit?.toFixed(2) ?? "" },
    { name: "record id", value: (record) => record.id },
  ]);
  const body = html("tbody", {});
  group.records.forEach((record, number) => {
    if (record.entity !== group.records[number - 1]?.entity) {
      const { id, size } = group.entities[record.entity];
      const heading = html("span", {}, view.partHeading(link(view.part, [id], userText(id)), size));
      body.append(html("tr", {}, html("th", { colspan: columns.length + 1, style: `color:${colour(record.entity)}` }, heading)));
    }
    const badge = html("span", { class: "badge", style: `background:${colour(record.entity)}` }, number + 1);
    const cells = columns.map(({ value, differs }) => html("td", { class: differs && "differs" }, html("div", {}, withMatches(value(record), words))));
    body.append(html("tr", { "data-record": number, click: () => pick(number) }, html("td", {}, badge, rowControl(record)), cells));
  });
  oneTabStop(body, "tr[data-record]", (row) => row.click());
  const head = columns.map(({ name, differs }) => html("th", { class: differs && "bad" }, userText(name)));
  const table = html("table", {}, html("thead", {}, html("tr", {}, html("th", {}, "#"), head)), body);
  return html("div", { class: "records scrolls" }, table);
}

// Marks a record, with its lines, and returns its row.
function markRecord(detail, number) {
  for (const element of detail.querySelectorAll("[data-record]")) {
    element.classList.toggle("picked", element.dataset.record === `${number}`);
  }
  for (const line of detail.querySelectorAll("[data-ends]")) {
    line.classList.toggle("faded", !line.dataset.ends.split(" ").includes(`${number}`));
  }
  return detail.querySelector("tr.picked");
}

const reveal = (element) => element?.scrollIntoView({ block: "nearest" });

function drawDetail(view, group, fields, options) {
  options = { words: [], onPick() {}, link: (kind, ids, text) => text, rowControl: () => null, ...options };
  const detail = html("div", {});
  function pick(number) {
    reveal(markRecord(detail, number));
    options.onPick(number);
  }
  const facts = [view.judgement(group).long, view.outcome(group)];
  if (group.records.length < group.size) {
    facts.push(`showing ${group.records.length} records${group.entities.length < group.parts ? ` from ${group.entities.length} ${view.parts}` : ""}`);
  }
  const legend = note(
    `Colours are ${view.colours}. Grey lines are the matcher's links, `,
    view === GROUP_VIEW ? html("span", { class: "bad" }, "dashed red ones are cut") : html("span", { class: "good" }, "thick green ones are the joins"),
    ". Click a record to read it in full. Its fit is its mean probability of matching the records of its group that it was compared with.",
  );
  const reasons = html(
    "div",
    {},
    options.facts,
    splitReasons(group),
    disagreements(view, group, fields),
    edgeList("Cut links", "cuts", group.links.filter((link) => link[3] !== null), cutReason, group, options.link),
    edgeList("Joins", "joins", group.joins ?? [], joinReason, group, options.link),
  );
  fill(
    detail,
    html("h2", { tabindex: -1 }, userText(group.title)),
    html("h3", {}, `${view.title} `, userText(group.id)),
    note(facts.join(" · ")),
    html("div", { class: "overview" }, group.records.length > 1 && html("div", {}, drawGraph(group, pick, view.colours), legend), reasons),
    options.actions,
    recordTable(view, group, fields, pick, options),
  );
  detail.className = "detail";
  return detail;
}
