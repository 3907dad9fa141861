// Azimuths are degrees: zero is ahead, which is up on the screen, and they grow to the left.

export const wrap = (degrees) => degrees - 360 * Math.round(degrees / 360);

/** The other direction that sounds the same to a line of microphones. */
export const mirrored = (azimuth, facing) => wrap(180 + 2 * facing - azimuth);

/** The degrees that a sector covers, anticlockwise from its first azimuth. */
export const extent = ([first, last]) =>
  last - first >= 360 ? 360 : (((last - first) % 360) + 360) % 360;

export const canvasAngle = (azimuth) => (-(azimuth + 90) * Math.PI) / 180;

export const point = (azimuth, radius) =>
  [Math.cos, Math.sin].map((part) => radius * part(canvasAngle(azimuth)));

export const azimuthOf = (x, y) => (Math.atan2(-x, -y) * 180) / Math.PI;

export const degreesText = (azimuth) => `${Math.round(azimuth) || 0}°`.replace("-", "−");
