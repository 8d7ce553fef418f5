"""The panel: one page that shows a conversation's tower and steers it, whatever serves it."""
