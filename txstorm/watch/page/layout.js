"use strict";

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

// Puts a graph in ranks. An edge that passes a rank gets a slot there, so that it crosses no card.
// Returns the ranks, each a list of slots, and for each edge its slots from source to target.
function rankGraph(names, edges) {
  const cards = new Map(names.map((name) => [name, { name, rank: 0, before: [], after: [] }]));
  const order = depthFirstOrder(names, edges);
  const isBackward = (edge) => order.indexOf(edge.target) <= order.indexOf(edge.source);
  const ends = (edge) =>
    (isBackward(edge) ? [edge.target, edge.source] : [edge.source, edge.target])
      .map((name) => cards.get(name));
  for (const name of order) {
    for (const [from, to] of edges.map(ends)) {
      if (from.name === name && from !== to) to.rank = Math.max(to.rank, from.rank + 1);
    }
  }
  const ranks = [];
  const add = (slot) => (ranks[slot.rank] ??= []).push(slot);
  cards.forEach(add);
  const paths = edges.map((edge) => {
    const [from, to] = ends(edge);
    const path = [from];
    for (let rank = from.rank + 1; rank <= to.rank; rank++) {
      const slot = rank === to.rank ? to : { rank, before: [], after: [] };
      if (slot !== to) add(slot);
      slot.before.push(path.at(-1));
      path.at(-1).after.push(slot);
      path.push(slot);
    }
    return isBackward(edge) ? path.reverse() : path;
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

// Gives each slot its middle, `along` and `across` the flow, and returns the size of the whole.
function placeSlots(ranks, cardAlong, cardAcross, gapAlong) {
  const margin = 28;
  const extent = (slot) => (slot.name === undefined ? 0 : cardAcross) + 24;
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
  const wish = (slot) => mean(slot.before.map((other) => other.across - margin / 2)) || widest / 2;
  ranks.forEach((rank, number) => {
    const fromOneSide = pack(rank, wish);
    const fromTheOther = pack([...rank].reverse(), (slot) => widest - wish(slot)).reverse();
    rank.forEach((slot, index) => {
      slot.along = margin + cardAlong / 2 + number * (cardAlong + gapAlong);
      slot.across = (margin + fromOneSide[index] + widest - fromTheOther[index]) / 2;
    });
  });
  const along = 2 * margin + ranks.length * (cardAlong + gapAlong) - gapAlong;
  return { along, across: widest + margin };
}
