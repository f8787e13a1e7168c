const data = JSON.parse(byId("data").textContent);

// series: [{name, points: [[x, y, radius?]], dashed?}]
function plot(id, xName, yName, [left, right], top, series) {
  series = series.map((own) => ({ ...own, points: own.points.filter(([, y]) => y !== null) }));
  if (!series.some((own) => own.points.length && !own.dashed)) {
    byId(id).append(html("p", { class: "note" }, "The labelled held-out groups are too few to measure this."));
    return;
  }
  const x = (value) => 46 + (260 * (value - left)) / (right - left || 1);
  const y = (value) => 194 - (168 * value) / top;
  const drawing = svg("svg", { viewBox: "0 0 320 232", role: "img", "aria-label": `${yName} against ${xName}` });
  for (const part of [0, 0.25, 0.5, 0.75, 1]) {
    const across = left + part * (right - left);
    const tick = right > 1 || left ? Math.round(across) : across;
    drawing.append(
      svg("line", { class: "grid", x1: 46, x2: 306, y1: y(part * top), y2: y(part * top) }),
      svg("text", { x: 42, y: y(part * top) + 4, "text-anchor": "end" }, (part * top).toFixed(2)),
      svg("text", { x: x(tick), y: 209, "text-anchor": "middle" }, tick),
    );
  }
  drawing.append(
    svg("text", { x: 176, y: 226, "text-anchor": "middle" }, xName),
    svg("text", { transform: "translate(10 110) rotate(-90)", "text-anchor": "middle" }, yName),
  );
  series.forEach(({ name, points, dashed }, number) => {
    const stroke = dashed ? "var(--soft)" : colour(number);
    const path = points.map((point) => `${x(point[0])},${y(point[1])}`).join(" ");
    const dots = points.filter((point) => point[2] || points.length === 1);
    drawing.append(
      svg("polyline", { points: path, style: `fill:none;stroke:${stroke}`, "stroke-width": 1.6, "stroke-dasharray": dashed ? 4 : 0 }),
      ...dots.map((point) => svg("circle", { cx: x(point[0]), cy: y(point[1]), r: point[2] ?? 3, style: `fill:${stroke}` })),
      svg("text", { x: 46 + 88 * number, y: 14, style: `fill:${stroke}` }, `${dashed ? "┄" : "━"} ${name}`),
    );
  });
  byId(id).append(drawing);
}

function drawPlots({ history, bestEpoch, unit, validated, test }) {
  const epochs = [1, Math.max(history.at(-1).epoch, bestEpoch)];
  const byEpoch = (name, pick) => ({ name, points: history.map((each) => [each.epoch, pick(each)]) });
  const kept = (top) => ({ name: `kept ${unit}`, points: [[bestEpoch, 0], [bestEpoch, top]], dashed: true });
  const losses = [byEpoch("training", (each) => each.trainLoss), byEpoch("validation", (each) => each.validation.loss)];
  const highest = Math.ceil(5 * Math.max(0.01, ...losses.flatMap(({ points }) => points.map(([, y]) => y)))) / 5;
  plot("loss", unit, "loss", epochs, highest, [...losses, kept(highest)]);
  const ranking = [byEpoch("AUC", (each) => each.validation.auc), byEpoch("AP", (each) => each.validation.ap)];
  plot("ranking", unit, "AUC and AP", epochs, 1, validated ? [...ranking, kept(1)] : []);
  if (!test) {
    for (const id of ["precision", "calibration"]) plot(id, "", "", [0, 1], 1, []);
    return;
  }

  const chance = test.wrong / test.groups;
  plot("precision", "recall", "precision", [0, 1], 1, [
    { name: "model", points: test.precisionRecallCurve.map((point) => [point.recall, point.precision]) },
    { name: "chance", points: [[0, chance], [1, chance]], dashed: true },
  ]);
  const most = Math.max(...test.calibrationCurve.map((bin) => bin.groups));
  const bins = test.calibrationCurve.map((bin) => [bin.predicted, bin.observed, 2 + 6 * Math.sqrt(bin.groups / most)]);
  plot("calibration", "predicted chance of being wrong (dot size: groups)", "share that is wrong", [0, 1], 1, [
    { name: "model", points: bins },
    { name: "ideal", points: [[0, 0], [1, 1]], dashed: true },
  ]);
}

if (data.plots) drawPlots(data.plots);
