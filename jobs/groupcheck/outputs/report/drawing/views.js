// Groups and entities are drawn by the same code. In GROUP_VIEW an item is a group, and its parts are entities. In
// ENTITY_VIEW it is an entity, its parts are the groups that it draws on, and pCorrect is that of its least likely join.

const GROUP_VIEW = {
  nouns: ["group", "groups"],
  title: "Group",
  part: "entity",
  parts: "entities",
  partHeading: (id, size) => ["Entity ", id, ` · ${counted(size, "record")} of this group`],
  outcome(group) {
    const result = group.parts > 1 ? `→ ${counted(group.parts, "entity", "entities")}` : "kept whole";
    return group.size > 1 ? `${counted(group.size, "record")} ${result}` : "1 record";
  },
  // The model does not see the labels, so the two may disagree.
  judgement(group) {
    if (group.size === 1) return { short: "alone", long: "The matcher put no other record with this one" };
    if (group.pCorrect === null) return { short: "oversized", long: "Oversized, so the model neither scored nor split it" };
    const doubt = percent(1 - group.pCorrect);
    if (group.labelsProve === "unknown") return { short: `${doubt} wrong`, long: `${doubt} likely to be wrong` };
    return {
      short: `proved ${group.labelsProve} (model: ${doubt} wrong)`,
      long: `The labels prove it ${group.labelsProve} · the model alone finds it ${doubt} likely to be wrong`,
    };
  },
  colours: "the proposed entities",
};

const ENTITY_VIEW = {
  nouns: ["entity", "entities"],
  title: "Entity",
  part: "group",
  parts: "groups",
  partHeading: (id, size) => ["From group ", id, ` · ${counted(size, "record")}`],
  outcome: (entity) => `${counted(entity.size, "record")} from ${counted(entity.parts, "group")}`,
  judgement(entity) {
    if (entity.parts === 1) return { short: "not joined", long: "Nothing was joined to it" };
    if (entity.labelsProve === "correct") return { short: "joined by labels", long: "Joined by equal labels" };
    if (entity.pCorrect === 1) return { short: "joined by verdicts or rules", long: "Joined by verdicts or rules, and not by the model" };
    const chance = percent(entity.pCorrect);
    return { short: `weakest join: ${chance} likely`, long: `The model finds its weakest join ${chance} likely to be right` };
  },
  colours: "the groups that the records came from",
};

const SPLIT_BY = { verdict: "a verdict", label: "different labels", rule: "a rule", model: "the model" };

const cutReason = ([, , , pSame, reason]) =>
  reason === "model" ? `by the model (this pair: ${percent(pSame)} likely)` : `by ${SPLIT_BY[reason]}`;
const joinReason = ([, , pSame, reason]) =>
  ({ label: "by equal labels", verdict: "by a verdict", rule: "by a shared identifier" })[reason] ?? `by the model (${percent(pSame)} likely)`;
