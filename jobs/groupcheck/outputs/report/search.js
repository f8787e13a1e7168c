// How well a group of the report matches a search. A lower rank is better.
const NO_MATCH = 7;

const inOrder = (words) => [...words].sort().join(" ");

function searchable(record, titleFields) {
  const values = [record.id, record.label ?? "", ...record.values].flatMap((value) => value.split(ITEM_SEPARATOR)).map(wordsOf);
  const title = inOrder(wordsOf(titleFields.map((field) => record.values[field]).join(" ")));
  return { title, values: new Set(values.map(inOrder)), words: new Set(values.flat()), text: values.flat().join(" ") };
}

function bestMatch(group, search) {
  const words = wordsOf(search);
  if (!search.trim()) return { rank: 0 };
  const [whole, id] = [inOrder(words), folded(search.trim())];
  const ranks = group.records.map((record) => {
    const own = (record.searchable ??= searchable(record, group.titleFields));
    if (folded(record.id) === id) return 0;
    if (!words.length) return NO_MATCH;
    if (own.title === whole) return 2;
    if (own.values.has(whole)) return 3;
    if (words.every((word) => own.words.has(word))) return 4;
    return words.every((word) => own.text.includes(word)) ? 5 : NO_MATCH;
  });
  const rank = Math.min(...ranks);
  const ids = [group.id, ...group.entities.map((own) => own.id)].map(folded);
  if (rank > 0 && ids.includes(id)) return { rank: 1 };
  if (rank < NO_MATCH) return { rank, record: group.records[ranks.indexOf(rank)] };
  const text = [...ids, ...group.records.map((record) => record.searchable.text)].join(" ");
  return { rank: words.length && words.every((word) => text.includes(word)) ? 6 : NO_MATCH };
}
