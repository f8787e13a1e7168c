const RECORD_RADIUS = 10;

// Draw each entity as a ring of its records. The rings lie on an ellipse, and a larger ring gets more of its length.
function layOut(group) {
  const members = group.entities.map(() => []);
  group.records.forEach((record, number) => members[record.entity].push(number));
  const spacing = group.records.length > 12 ? 26 : 48;
  const radii = members.map(({ length }) => (length > 1 ? spacing / 2 / Math.sin(Math.PI / length) : 0));
  const room = radii.map((radius) => 2 * radius + 46);
  const around = room.reduce((sum, own) => sum + own);
  const reach = members.length > 1 ? Math.max(around / 5.4, (room[0] + room[1]) / 4) : 0;
  const places = [];
  let used = -room[0] / 2;
  members.forEach((own, entity) => {
    const direction = Math.PI * (1 + (2 * (used + room[entity] / 2)) / around);
    used += room[entity];
    own.forEach((number, position) => {
      const angle = 2 * Math.PI * (position / own.length + 0.2);
      places[number] = [
        1.8 * reach * Math.cos(direction) + radii[entity] * Math.cos(angle),
        reach * Math.sin(direction) + radii[entity] * Math.sin(angle),
      ];
    });
  });
  return places;
}

function viewBox(places) {
  const [[left, width], [top, height]] = [480, 240].map((least, axis) => {
    const values = places.map((place) => place[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const span = Math.max(least, high - low + 3 * RECORD_RADIUS);
    return [(low + high - span) / 2, span];
  });
  return `${left} ${top} ${width} ${height}`;
}

function drawGraph(group, pick, colours) {
  const places = layOut(group);
  const line = (a, b, kind, title) =>
    svg("line", { x1: places[a][0], y1: places[a][1], x2: places[b][0], y2: places[b][1], class: kind }, svg("title", {}, title));
  const lines = group.links.map(([a, b, score, pSame]) => {
    const facts = [`Link ${a + 1} – ${b + 1}`];
    if (score !== null) facts.push(`the matcher's score ${score}`);
    if (pSame !== null) facts.push(`cut: ${percent(pSame)} likely to be the same entity`);
    return line(a, b, pSame === null ? "kept" : "cut", facts.join(", "));
  });
  const joins = (group.joins ?? []).map(([a, b, ...why]) => line(a, b, "joined", `Join ${a + 1} – ${b + 1}: ${joinReason(...why)}`));
  const records = group.records.map((record, number) => {
    const dot = svg(
      "g",
      { class: "record", transform: `translate(${places[number]})`, "data-record": number },
      svg("circle", { r: RECORD_RADIUS, fill: colour(record.entity), stroke: "white" }),
      svg("text", {}, number + 1),
      svg("title", {}, record.id),
    );
    dot.addEventListener("click", () => pick(number));
    return dot;
  });
  const label = `The records and their links. Colours are ${colours}.`;
  return svg("svg", { class: "graph", viewBox: viewBox(places), role: "img", "aria-label": label }, lines, joins, records);
}
