const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

// Puts a graph in ranks: cards in the even ones, and edges' labels in the odd ones. An edge gets a
// slot in each rank that it passes, so that it crosses no card, and no two labels overlap.
// Returns the ranks, each a list of slots, and for each edge its slots from source to target.
// Cards and edges each bring a `box`, which is the element for their slot.
function rankGraph(parts, edges) {
  const newSlot = (rank, box) => ({ rank, box, before: [], after: [] });
  const cards = new Map(parts.map(({ name, box }) => [name, { name, ...newSlot(0, box) }]));
  const order = depthFirstOrder([...cards.keys()], edges);
  const isBackward = (edge) => order.indexOf(edge.target) < order.indexOf(edge.source);
  const ends = (edge) =>
    (isBackward(edge) ? [edge.target, edge.source] : [edge.source, edge.target])
      .map((name) => cards.get(name));
  const allEnds = edges.map(ends);
  for (const name of order) {
    for (const [from, to] of allEnds) {
      if (from.name === name && from !== to) to.rank = Math.max(to.rank, from.rank + 2);
    }
  }
  const ranks = [];
  const add = (slot) => (ranks[slot.rank] ??= []).push(slot);
  cards.forEach(add);
  const paths = edges.map((edge, index) => {
    const [from, to] = allEnds[index];
    const path = [from];
    for (let rank = from.rank + 1; rank <= Math.max(to.rank, from.rank + 1); rank++) {
      const slot = rank === to.rank ? to : newSlot(rank, null);
      if (slot !== to) add(slot);
      slot.before.push(path.at(-1));
      path.at(-1).after.push(slot);
      path.push(slot);
    }
    if (isBackward(edge)) path.reverse();
    path[1].box = edge.box;
    return path;
  });
  untangle(ranks);
  return { ranks, paths };
}

// Every edge points forward in this order, but for those that close a cycle.
function depthFirstOrder(names, edges) {
  const seen = new Set();
  const order = [];
  const visit = (name) => {
    if (seen.has(name)) return;
    seen.add(name);
    for (const edge of edges) if (edge.source === name) visit(edge.target);
    order.unshift(name);
  };
  names.forEach(visit);
  return order;
}

// Moves each slot towards the middle of its neighbours, sweeping to and fro.
function untangle(ranks) {
  const number = (rank) => rank.forEach((slot, index) => (slot.place = index - rank.length / 2));
  ranks.forEach(number);
  for (const side of ["before", "after", "before", "after", "before"]) {
    for (const rank of side === "before" ? ranks : [...ranks].reverse()) {
      const pull = (slot) => mean(slot[side].map((other) => other.place)) || 0;
      rank.sort((one, other) => pull(one) - pull(other));
      number(rank);
    }
  }
}

// Gives each slot its middle, `along` and `across` the flow, its `length` along it, and its rank's
// `depth`. Returns the size of the whole. `sizeOf` gives a box's size as [along, across].
function placeSlots(ranks, sizeOf) {
  const margin = 24;
  const size = (slot) => (slot.box ? sizeOf(slot.box) : [0, 0]);
  const extent = (slot) => size(slot)[1] + (slot.name === undefined ? 14 : 26);
  const total = (slots) => slots.reduce((sum, slot) => sum + extent(slot), 0);
  const widest = Math.max(...ranks.map(total));

  // Each goes as near to its wish as those already placed, and those to come, allow.
  const pack = (slots, wish) => {
    let taken = 0;
    return slots.map((slot, index) => {
      const wanted = Math.max(taken, wish(slot) - extent(slot) / 2);
      taken = Math.min(wanted, widest - total(slots.slice(index))) + extent(slot);
      return taken - extent(slot) / 2;
    });
  };
  const settle = (rank, sides) => {
    const wish = (slot) =>
      mean(sides.flatMap((side) => slot[side]).map((other) => other.across - margin / 2))
      || widest / 2;
    const fromOneSide = pack(rank, wish);
    const fromTheOther = pack([...rank].reverse(), (slot) => widest - wish(slot)).reverse();
    rank.forEach((slot, index) => {
      slot.across = (margin + fromOneSide[index] + widest - fromTheOther[index]) / 2;
    });
  };
  for (const rank of ranks) settle(rank, ["before"]);
  ranks.forEach((rank, number) => number % 2 && settle(rank, ["before", "after"]));

  let along = margin;
  ranks.forEach((rank, number) => {
    const turns = rank.flatMap((slot) => slot.before.map((one) => one.across - slot.across));
    // Edges that turn far need room, or they could not be told apart.
    if (number) along += Math.min(90, 14 + 0.16 * Math.max(0, ...turns.map(Math.abs)));
    const depth = Math.max(...rank.map((slot) => size(slot)[0]));
    for (const slot of rank) {
      Object.assign(slot, { along: along + depth / 2, length: size(slot)[0], depth });
    }
    along += depth;
  });
  return { along: along + margin, across: widest + margin };
}
