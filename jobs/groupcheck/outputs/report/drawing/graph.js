// The records lie on a ring, part by part, and every line stays inside it. So no line passes under a record.
const RECORD_RADIUS = 11;
const SPACING = 2 * RECORD_RADIUS + 3;
const GAP = 1.3; // between two parts, in places on the ring

function layOut(group) {
  const gap = group.entities.length > 1 ? Math.max(GAP, group.records.length / group.entities.length / 3) : 0;
  const places = group.records.length + gap * group.entities.length;
  const centre = gap && (group.records.filter(({ entity }) => entity === 0).length - 1) / 2;
  const angles = group.records.map(({ entity }, number) => Math.PI * (1 + (2 * (number + gap * entity - centre)) / places));
  return { angles, radius: Math.max(group.records.length > 3 ? 105 : 60, (places * SPACING) / 2 / Math.PI) };
}

const polar = (radius, angle) => [radius * Math.cos(angle), radius * Math.sin(angle)];

function drawGraph(group, pick, colours) {
  const { angles, radius } = layOut(group);
  const isDrawn = ([a, b]) => Math.max(a, b) < angles.length;
  function line(a, b, kind, title) {
    const [from, to] = [a, b].map((end) => polar(radius - RECORD_RADIUS, angles[end]));
    const bend = [0, 1].map((axis) => 0.3 * (from[axis] + to[axis]));
    return svg("path", { d: `M${from} Q${bend} ${to}`, class: `line ${kind}`, "data-ends": `${a} ${b}` }, svg("title", {}, title));
  }
  const links = group.links.filter(isDrawn).map((link) => {
    const [a, b, score, pSame] = link;
    const facts = [`Link ${a + 1} – ${b + 1}`, score !== null && `the matcher's score ${score}`, pSame !== null && `cut: ${cutReason(link)}`];
    return line(a, b, pSame === null ? "kept" : "cut", present(facts).join(", "));
  });
  links.sort((one, other) => one.classList.contains("cut") - other.classList.contains("cut"));
  const joins = (group.joins ?? []).filter(isDrawn).map((join) => line(join[0], join[1], "joined", `Join: ${joinReason(join)}`));
  const records = group.records.map((record, number) =>
    svg(
      "g",
      { class: "record", transform: `translate(${polar(radius, angles[number])})`, "data-record": number, click: () => pick(number) },
      svg("circle", { r: RECORD_RADIUS, style: `fill:${colour(record.entity)}` }),
      svg("text", {}, number + 1),
      svg("title", {}, record.id),
    ),
  );
  const reach = radius + RECORD_RADIUS + 3;
  const viewBox = [-reach, -reach, 2 * reach, 2 * reach].join(" ");
  const label = `The records and their links. Colours are ${colours}.`;
  const style = `width:${Math.min(2.3 * reach, 420)}px`;
  return svg("svg", { class: "graph", viewBox, style, role: "img", "aria-label": label }, links, joins, records);
}
