// The trial, as cases.py, shifts.py and runs.py pack it.

const ARMS = ["control", "treatment"];
const data = JSON.parse(find("#list-data").textContent);
const agents = new Map(data.agents.map((agent) => [agent.name, agent]));
const rows = readRows();
const inGroups = (test) => new Set(data.groups.filter(test).flatMap((group) => group.rows));
const inHarmedGroup = inGroups((group) => group.harmed);

function records({ names, rows }) {
  return rows.map((values) => {
    const record = {};
    names.forEach((name, index) => (record[name] = values[index]));
    return record;
  });
}

// A row is one agent and one case.
function readRows() {
  const [keys, marks, spent] = [records(data.keys), records(data.marks), new Set(data.spent)];
  const idColumn = data.columns.indexOf("id");
  return records(data.rows).map((row, place) =>
    Object.assign(row, {
      place,
      id: data.cases[row.case][idColumn],
      spent: spent.has(data.cases[row.case][idColumn]),
      case: data.cases[row.case],
      messages: data.conversations[row.messages],
      key: keys[row.key],
      said: data.sayings[row.said],
      note: data.sayings[row.note],
      marks: row.marks.map((mark) => marks[mark]),
      placebos: row.placebos.map((mark) => marks[mark]),
    }),
  );
}

const cell = (row, column) => row.case[data.columns.indexOf(column)];
const holdsTurns = (row, column) => agents.get(row.agent).turnColumns.includes(column);
const spread = (spans) => spans.flatMap(([start, stop]) => Array.from({ length: stop - start }, (_, at) => start + at));

const lostAlone = (row) => row.lost && row.verdict !== "harmed" && row.reason !== "fragile";
const behindAlarm = (row) => lostAlone(row) && agents.get(row.agent).alarm;
const behindGroup = (row) => lostAlone(row) && inHarmedGroup.has(row.place);

function shiftOf(row) {
  if (row.shift === null) return null;
  const [entered, edited, left, replaced, changes] = data.shifts[row.shift];
  return { entered, edited, left, replaced, changes };
}

let runLines, runPools;

// Runs are most of the file, so none is parsed until its case is opened or its replies are searched.
function runLine(row) {
  runLines ??= find("#run-data").textContent.split("\n");
  runPools ??= JSON.parse(runLines[0]);
  return JSON.parse(runLines[row.place + 1]);
}

// Placebo runs come last.
function runsOf(row) {
  const [ownBlocks, runs, placeboBlocks, transcripts, opening] = runLine(row);
  const { texts, answers, facts, blocks, fillers, pieces, hitLists } = runPools;
  const marks = [...row.marks, ...row.placebos];
  return runs.map(([reply, toolCalls, reasoning, answer, fact, started, seed, id, given, hitList], index) => {
    const mark = marks[index];
    const block = given ?? placeboBlocks[index - row.marks.length] ?? ownBlocks[ARMS.indexOf(mark.arm)];
    const [duration, cost, attempts, model, readMemory, tokens] = facts[fact];
    return {
      ...mark,
      ...{ started, seed, id, duration, cost, attempts, model, readMemory, tokens },
      reply: texts[reply],
      toolCalls: texts[toolCalls],
      reasoning: texts[reasoning],
      answer: answers[answer],
      hitList,
      hits: hitLists[hitList]?.map(([text, sources]) => ({ text: texts[text], sources })),
      fillers: fillers[block] ?? [],
      transcript: transcripts && (() => readTranscript(transcripts[index])),
      behaviour: transcripts && runPools.transcripts[transcripts[index]][0],
      opening: opening?.map((text) => texts[text]),
      memory: () => spread(blocks[block]).map((piece) => pieces[piece]).join(""),
    };
  });
}

// As transcripts.py packs it.
function readTranscript(place) {
  const [, turns, workspace, notes] = runPools.transcripts[place];
  const text = (at) => (at === null ? null : runPools.texts[at]);
  const marked = ([at, marks]) => ({ text: text(at), marks });
  const note = ([field, words, quote]) => ({ field, words: text(words), quote: quote && marked(quote) });
  const call = ([name, given, result, wrong]) => ({ name: text(name), given: marked(given), result: text(result), wrong });
  const turn = ([reply, written, calls, error, notes]) => ({
    reply: reply && marked(reply),
    written: text(written),
    calls: calls.map(call),
    error: text(error),
    notes: notes.map(note),
  });
  const readWorkspace = ([files, isWhole, commands]) => ({
    files: files.map(([name, diff, ignored, wrong]) => ({ name: text(name), diff: text(diff), ignored, wrong })),
    isWhole,
    commands: commands.map(([name, ending, output, grade]) => ({ name, ending, output: text(output), grade })),
  });
  return { turns: turns.map(turn), workspace: workspace && readWorkspace(workspace), notes: notes.map(note) };
}

// Each distinct reply, tool call and changed file's name.
function saidAndDone(row) {
  if (!agents.get(row.agent).hasTranscript || !row.marks.length) return [];
  const transcripts = [...new Set(runLine(row)[3].slice(0, row.marks.length))].map(readTranscript);
  const ofCall = ({ name, given, result }) => [name, given.text, result];
  const ofTurn = ({ reply, error, calls }) => [reply?.text, error, calls.map(ofCall)];
  const texts = transcripts.map(({ turns, workspace }) => [turns.map(ofTurn), workspace?.files.map((file) => file.name)]);
  return [...new Set(texts.flat(Infinity).filter(Boolean))];
}
