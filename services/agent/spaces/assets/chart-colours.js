
// A canvas takes no colours from a stylesheet. These read well in light and in dark.
Chart.defaults.color = "#7f8682";
Chart.defaults.scale.grid.color = "#8883";
