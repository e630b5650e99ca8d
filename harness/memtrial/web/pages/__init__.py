"""The pages. Each only reads, and its address holds all of its state."""

from memtrial.web.pages import actions, chat, impact, memory, server, trials

ROUTERS = (trials.router, impact.router, memory.router, chat.router, actions.router, server.router)
