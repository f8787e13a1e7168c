// The two lists are drawn by the same code. In SPLITS an item is a group, and its parts are entities. In JOINS an item
// is an entity, its parts are the groups that it draws on, and pCorrect is that of its least likely join.

function percent(share) {
  if (share < 0.01) return "under 1%";
  return share > 0.99 ? "over 99%" : `${Math.round(100 * share)}%`;
}

const SPLITS = {
  prefix: "",
  items: data.groups,
  nouns: ["group", "groups"],
  none: "There is no group of two or more.",
  title: "Group",
  parts: "entities",
  partHeading: ({ id, size }) => `Entity ${id} · ${counted(size, "record")}${data.joined ? " of this group" : ""}`,
  outcome(group) {
    const result = group.parts > 1 ? `→ ${counted(group.parts, "entity", "entities")}` : "kept whole";
    return `${counted(group.size, "record")} ${result}`;
  },
  // The model does not see the labels, so the two may disagree.
  judgement(group) {
    const doubt = percent(1 - group.pCorrect);
    if (group.labelsProve === "unknown") return { short: `${doubt} wrong`, long: `${doubt} likely to be wrong` };
    return {
      short: `proved ${group.labelsProve} (model: ${doubt} wrong)`,
      long: `The labels prove it ${group.labelsProve} · the model alone finds it ${doubt} likely to be wrong`,
    };
  },
  colours: "the proposed entities",
  marked: () => html("span", { class: "bad" }, "dashed red ones are cut"),
};

const JOINS = {
  prefix: "join-",
  items: data.joined,
  nouns: ["entity", "entities"],
  none: "Nothing was joined.",
  title: "Entity",
  parts: "groups",
  partHeading: ({ id, size }) => `From group ${id} · ${counted(size, "record")}`,
  outcome: (entity) => `${counted(entity.size, "record")} from ${counted(entity.parts, "group")}`,
  judgement(entity) {
    if (entity.labelsProve === "correct") return { short: "joined by labels", long: "Joined by equal labels" };
    if (entity.pCorrect === 1) return { short: "joined by verdicts", long: "Joined by verdicts" };
    const chance = percent(entity.pCorrect);
    return { short: `weakest join: ${chance} likely`, long: `The model finds its weakest join ${chance} likely to be right` };
  },
  colours: "the groups that the records came from",
  marked: () => html("span", { class: "good" }, "thick green ones are the joins"),
};

const joinReason = (pSame, reason) =>
  ({ label: "equal labels", verdict: "a verdict" })[reason] ?? `${percent(pSame)} likely, by the model`;
